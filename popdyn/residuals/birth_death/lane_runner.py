"""Calls of the sampler's own kernel, which hands the rows that it does not cover to a Runner."""

import threading
from typing import Any

import numpy as np

from popdyn.codegen.compiling import pinned
from popdyn.codegen.lanes import workspace
from popdyn.residuals.birth_death.kernels import traces
from popdyn.residuals.birth_death.kernels.adjoint import lane_gradients, rows_needed
from popdyn.residuals.birth_death.process import Process
from popdyn.residuals.birth_death.program import vector_functions
from popdyn.residuals.birth_death.runner import Runner
from popdyn.residuals.observations import Floats, Integers


class LaneRunner:
    def __init__(self, general: Runner, scatter: Floats | None) -> None:
        self._general, self._local = general, threading.local()
        self._scatter = np.zeros(0) if scatter is None else scatter
        self._n_columns, self._kernel = len(general.compiled.scales), pinned(lane_gradients)

    @staticmethod
    def suits(process: Process, n_units: int, scatter: Floats | None) -> bool:
        """Of the Kalman filter's cases: a gamma delay, and single traces or one pooled unit."""
        single = scatter is None or not len(scatter)
        return process.quantities[traces.SHAPE] != 0 and (single or n_units == 1)

    def _settings(self) -> tuple[Any, ...]:
        """The kernel's arguments that never change, with this thread's workspace."""
        compiled, design, functions = (
            self._general.compiled,
            self._general.design,
            vector_functions(),
        )
        # Each generated function works in the first rows, so all else moves past them.
        shift, program = functions.spare, compiled.program
        program = program._replace(source=program.source + shift, target=program.target + shift)
        functions = functions._replace(spare=program.spare + shift)
        longest = int(design.units[:, traces.COUNT].max(initial=1))
        work = workspace(rows_needed(functions, self._n_columns, longest, len(self._scatter) > 0))
        self._local.settings = program, compiled.scales, design, self._scatter, functions, work
        return self._local.settings

    def gradient(self, phi: Floats, units: Integers) -> tuple[Floats, Floats]:
        phi, units = np.ascontiguousarray(phi, float), np.ascontiguousarray(units, np.int64)
        if phi.shape != (len(units), self._n_columns):
            raise ValueError(f"phi has the shape {phi.shape} for {len(units)} units.")
        deviance, gradient = np.empty(len(units)), np.empty(phi.shape)
        settings = getattr(self._local, "settings", None) or self._settings()
        if self._kernel(phi, units, deviance, gradient, *settings):
            rest = np.flatnonzero(np.isnan(deviance))
            found = self._general.run(phi[rest], units[rest], self._n_columns)
            deviance[rest], gradient[rest] = found[1:]
        return deviance, gradient
