"""A birth-death process on a design: its mean response, and exact random traces."""

import math
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from popdyn.data import Dataset
from popdyn.errors import ModelError, suggest
from popdyn.residuals.birth_death import design
from popdyn.residuals.birth_death.failures import check_density, describe_failure, quantities_at
from popdyn.residuals.birth_death.kernels import traces
from popdyn.residuals.birth_death.kernels.exact_births import (
    MAX_PENDING,
    Departures,
    simulate_counts,
)
from popdyn.residuals.birth_death.process import Process
from popdyn.residuals.birth_death.program import compile_process
from popdyn.residuals.birth_death.runner import MAX_STEPS, Runner
from popdyn.residuals.observations import Floats, Integers, Observations
from popdyn.residuals.seam import Simulator, Trajectories
from popdyn.symbolic.model import Model

_OPTIONS = ("bursts", "division", "feedback_delay_cv")
_CURVE_POINTS = 160
_DELAY_POINTS = 2000
_MANY_MOLECULES = 1e5  # beyond which steps from one time to the next are quicker than events


class BirthDeathSimulator(Simulator):
    def __init__(self, model: Model, data: Dataset, observations: Observations) -> None:
        super().__init__(model, data, observations)
        self._process = Process.of(model)
        self._compiled = compile_process(model, self._process)
        cells = design.single_traces(model, observations, design.cell_constants(model, data))
        self._design = cells._replace(floor=1e-30)  # no measurement blurs the threshold
        check_density(self.population, self._process, self._compiled, self._design, data.ids[0])

    def _quantities(self, phi: Floats, cells: Integers) -> Floats:
        return quantities_at(self.population, self._process, phi, self._design.constants[cells])

    def _steps(self, duration: float) -> int:
        """Enough to follow the loop of a typical cell, whichever cells are asked for."""
        typical = self._quantities(self.population.phi()[0], np.zeros((), np.int64))
        loop = typical[traces.SHAPE] * typical[traces.STEP_TIME] + typical[traces.LAG]
        return int(np.clip(12 * duration / loop if loop > 0 else 0, 100, MAX_STEPS))

    def _runner(self, cells: traces.Design) -> Runner:
        if not self._process.feedback:
            return Runner(self._compiled, cells, scatter=np.zeros(0))
        duration = cells.times.max(initial=0) or 1.0
        return Runner(self._compiled, cells, duration / self._steps(duration))

    @cached_property
    def _on_design(self) -> Runner:
        return self._runner(self._design)

    def means(self, phi: Floats, cells: Integers) -> Floats:
        return self._on_design.record(phi, cells, conditional=False)[1][:, 0].copy()

    def sample(
        self, phi: Floats, cells: Integers, rng: np.random.Generator, **options: Any
    ) -> Floats:
        """Options: `bursts`, the mean of a geometric number of molecules to a birth; `division`,
        True or a period, to halve the molecules at random in place of deaths; and
        `feedback_delay_cv`, to give each molecule its own gamma-distributed lag.
        """
        departures = self._departures(options)
        phi, cells = np.ascontiguousarray(phi, float), np.ascontiguousarray(cells, np.int64)
        quantities, lengths = self._quantities(phi, cells), self.observations.counts[cells]
        with np.errstate(all="ignore"):
            starts = quantities[:, traces.RATE] / quantities[:, traces.PER_MOLECULE]
            many = starts * self._design.times.max(initial=0) > _MANY_MOLECULES
        many &= not self._process.feedback and departures == Departures(1, 0, 0)
        counts, stepped = np.zeros(lengths.sum()), np.repeat(many, lengths)
        if many.any():
            counts[stepped] = self._by_steps(phi[many], cells[many], quantities[many], rng)
        counts[~stepped] = self._by_events(phi[~many], cells[~many], departures, rng)
        signal, sd, offset = (
            np.repeat(quantities[:, quantity], lengths)
            for quantity in (traces.PER_MOLECULE, traces.SD, traces.OFFSET)
        )
        return signal * counts + offset + sd * rng.standard_normal(len(counts))

    def _departures(self, options: dict[str, Any]) -> Departures:
        given = {k: v for k, v in options.items() if v is not None and v is not False}
        for name, number in given.items():
            if name not in _OPTIONS:
                raise ModelError(
                    f"A birth-death model has no option {name}=. {suggest(name, _OPTIONS)}"
                )
            least, meaning = {
                "bursts": (1, "the mean number of molecules in a burst, 1 or more"),
                "division": (1e-300, "True, or the time between divisions"),
                "feedback_delay_cv": (0, "the lag's coefficient of variation, 0 or more"),
            }[name]
            is_flag = number is True and name != "division"
            if is_flag or not isinstance(number, Real) or not least <= float(number) < math.inf:
                raise ModelError(f"{name}={number!r} cannot be simulated. Give {meaning}.")
        if given.get("feedback_delay_cv") and not self._process.feedback:
            raise ModelError(
                f"feedback_delay_cv= needs feedback, and model {self.model.name!r} has none. "
                "Leave it out, or use m.past in the birth rate."
            )
        burst, lag_cv = float(given.get("bursts", 1)), float(given.get("feedback_delay_cv", 0))
        period = -1.0 if given.get("division") is True else float(given.get("division", 0))
        return Departures(burst, period, lag_cv)

    def _by_events(
        self, phi: Floats, cells: Integers, departures: Departures, rng: np.random.Generator
    ) -> Floats:
        compiled, delays = self._compiled, np.zeros(0)
        if compiled.density is not None:
            shares = np.linspace(0, 1, _DELAY_POINTS) ** 2  # closer where a density may be singular
            delays = self._design.times.max(initial=0) * shares
        status = np.zeros(len(cells), np.int64)
        counts = np.zeros(self.observations.counts[cells].sum())
        size = phi.shape[1] + compiled.program.n_quantities + 2 * len(delays) + 2
        simulate_counts(
            phi, cells, rng, departures, status, counts,
            compiled.program, compiled.scales, self._design,
            compiled.density, delays, np.zeros(len(delays)),
            compiled.regulation, self._process.feedback,
            np.empty(MAX_PENDING if self._process.feedback else 2),
            compiled.scratch(size),
        )  # fmt: skip
        self._raise_first(status, phi, cells)
        return counts

    def _by_steps(
        self, phi: Floats, cells: Integers, quantities: Floats, rng: np.random.Generator
    ) -> Floats:
        """As exact, since without feedback X' = Binomial(X, a) + Poisson(mu' - a mu)."""
        status, record = self._on_design.record(phi, cells, conditional=False)
        self._raise_first(status, phi, cells)
        lengths = self.observations.counts[cells]
        starts, kept = np.cumsum(lengths) - lengths, record[:, 3]
        mu = record[:, 2] / np.repeat(quantities[:, traces.PER_MOLECULE] ** 2, lengths)
        if not mu.max(initial=0) < 1e17:
            self._raise_first(np.full(len(cells), traces.TOO_MANY_EVENTS), phi, cells)
        counts = np.zeros(len(mu), np.int64)
        for j in range(lengths.max()):
            at = starts[lengths > j] + j
            earlier, before = (counts[at - 1], mu[at - 1]) if j else (0, 0)
            born = rng.poisson(np.maximum(mu[at] - kept[at] * before, 0))
            counts[at] = rng.binomial(earlier, kept[at]) + born
        return counts.astype(float)

    def _raise_first(self, status: Integers, phi: Floats, cells: Integers) -> None:
        for row in np.flatnonzero(status)[:1]:
            raise ModelError(self._describe(phi[row], cells[row], status[row]))

    def _describe(self, phi: Floats, cell: int, code: int) -> str:
        constants, name = self._design.constants[cell], self.data.ids[cell]
        return describe_failure(self.population, self._process, phi, constants, name, code)

    def explain(self, phi: Floats, cell: int) -> str:
        status = self._on_design.record(np.reshape(phi, (1, -1)), np.array([cell]), False)[0]
        return self._describe(phi, cell, status[0])

    def trajectories(
        self, phi: Floats, cells: Integers, output: int, begin: float, end: float
    ) -> Trajectories:
        start = self.model.start
        first, last = max(begin, start) - start, max(end, start) - start
        # The delay shapes the early part, and feedback all of it.
        shares = np.linspace(0, 1, _CURVE_POINTS) ** 2
        if self._process.feedback:
            shares = np.linspace(0, 1, max(_CURVE_POINTS, self._steps(last - first) // 2))
        times = first + (last - first) * shares
        nudge = 1e-7 * (last or 1.0)
        sides = np.column_stack([np.maximum(times - nudge, 0), times + nudge]).ravel()
        table = design.unit_table(0, np.full(len(cells), len(sides)))
        constants = self._design.constants[cells]
        dense = traces.Design(table, sides, 0 * sides, constants, self._design.floor)
        status, record = self._runner(dense).record(phi, np.arange(len(cells)), conditional=False)
        low, high = record[:, 0].reshape(len(cells), len(times), 2).transpose(2, 0, 1)
        slopes = (high - low) / (sides[1::2] - sides[::2])
        values = low + (times - sides[::2]) * slopes
        times = times + start
        if begin <= start:  # flat until the start, where the curve may turn a corner
            times = np.concatenate([[begin, min(start, end)], times.clip(max=end)])
            values = np.column_stack([values[:, :1], values[:, :1], values])
            slopes = np.column_stack([np.zeros((len(cells), 2)), slopes])
        counts = np.full(len(cells), len(times))
        return Trajectories(status, counts, np.tile(times, (len(cells), 1)), values, slopes)
