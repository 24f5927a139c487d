"""Calls of the likelihood kernel on one design, each thread in a workspace of its own."""

import math
import threading
from typing import Any

import numpy as np

from popdyn.codegen.compiling import pinned
from popdyn.errors import DataError
from popdyn.residuals.birth_death.kernels.feedback import Grid
from popdyn.residuals.birth_death.kernels.likelihood import (
    RECORDED,
    Results,
    duals_needed,
    evaluate_traces,
)
from popdyn.residuals.birth_death.kernels.traces import COUNT, Design
from popdyn.residuals.birth_death.program import Compiled
from popdyn.residuals.observations import Floats, Integers

MAX_STEPS = 2000
_ENOUGH_STEPS = 80
_NO_INFORMATION, _NO_RECORD = np.zeros((0, 0, 0)), np.zeros((0, 0))


def grid_step(design: Design, source: str) -> float:
    """For feedback: the usual sampling interval, cut into equal parts if the record has few."""
    gaps, duration = np.diff(design.times, prepend=0), design.times.max(initial=0)
    if duration <= 0:
        return 1.0
    gaps = np.sort(gaps[gaps > 1e-9 * duration])
    gap = float(gaps[len(gaps) // 2])
    if duration > MAX_STEPS * gap * (1 + 1e-9):
        raise DataError(
            f"{source}: the record is {duration / gap:,.0f} sampling intervals long, and the "
            f"moments of a model with feedback are limited to {MAX_STEPS:,}. Thin the frames, or "
            "check that the times count from the model's start."
        )
    return gap / max(1, round(_ENOUGH_STEPS * gap / duration))


class Runner:
    """`step` is that of the grid for feedback. `log_factorials` asks for exact counts."""

    def __init__(
        self,
        compiled: Compiled,
        design: Design,
        step: float | None = None,
        scatter: Floats | None = None,
        log_factorials: Floats | None = None,
        independent: bool = False,
    ) -> None:
        self.compiled, self.design, self.step = compiled, design, step
        self._scatter, self._log_factorials = scatter, log_factorials
        self._n_columns, self._kernel = len(compiled.scales), pinned(evaluate_traces)
        self._independent, self._local = independent, threading.local()

    def _settings(self) -> tuple[Any, ...]:
        """The kernel's arguments that never change, with this thread's workspace."""
        compiled, design, program = self.compiled, self.design, self.compiled.program
        steps, grid = 0, None
        if self.step is not None:
            steps = math.ceil(design.times.max(initial=0) / self.step) + 1
            grid = Grid(self.step, np.zeros(steps + 3))
        longest = int(design.units[:, COUNT].max(initial=0))
        size = duals_needed(len(compiled.scales), program.n_quantities, longest, steps)
        self._local.settings = (
            program,
            compiled.scales,
            design,
            program.spare if compiled.density is None else None,
            compiled.density,
            True if grid is None and self._log_factorials is None else None,
            self._scatter,
            self._log_factorials,
            grid,
            compiled.regulation,
            self._independent or None,
            compiled.scratch(size),
        )
        return self._local.settings

    def run(
        self,
        phi: Floats,
        units: Integers,
        n_wanted: int,
        information: Floats = _NO_INFORMATION,
        record: Floats = _NO_RECORD,
        conditional: bool = True,
    ) -> tuple[Integers, Floats, Floats]:
        """Each row's status, deviance and gradient."""
        phi, units = np.ascontiguousarray(phi, float), np.ascontiguousarray(units, np.int64)
        rows = len(units)
        if phi.shape != (rows, self._n_columns):
            raise ValueError(f"phi has the shape {phi.shape} for {rows} units.")
        results = np.empty(rows, np.int64), np.empty(rows), np.empty((rows, n_wanted))
        settings = getattr(self._local, "settings", None) or self._settings()
        self._kernel(phi, units, conditional, Results(*results, information, record), *settings)
        return results

    def record(
        self, phi: Floats, units: Integers, conditional: bool, n_wanted: int = 0
    ) -> tuple[Integers, Floats]:
        """Each row's status, and for each observation `RECORDED` and the slopes of the mean."""
        rows = self.design.units[units, COUNT].sum()
        record = np.full((rows, len(RECORDED) + n_wanted), np.nan)
        return self.run(phi, units, n_wanted, record=record, conditional=conditional)[0], record
