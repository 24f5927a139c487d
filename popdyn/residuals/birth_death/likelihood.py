"""The seam, filled by the likelihoods of a birth-death process."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from popdyn.data import Dataset
from popdyn.errors import ModelError, suggest
from popdyn.residuals.birth_death import checks, design, guesses
from popdyn.residuals.birth_death.divisions import check_divisions
from popdyn.residuals.birth_death.failures import check_density, describe_failure, quantities_at
from popdyn.residuals.birth_death.kernels import traces
from popdyn.residuals.birth_death.lane_runner import LaneRunner
from popdyn.residuals.birth_death.process import Process
from popdyn.residuals.birth_death.program import compile_process
from popdyn.residuals.birth_death.runner import Runner, grid_step
from popdyn.residuals.observations import Floats, Integers, Observations
from popdyn.residuals.seam import TOLERANCE, Evaluation, Moments, Order, Residuals
from popdyn.symbolic.model import Model
from popdyn.symbolic.structure import expressions_in

_LIKELIHOODS = ("default", "independent")
_DIFFERENCE = 2e-5  # of a typical change in phi
_TABULATED_FACTORIALS = 200_000


def birth_death_residuals(
    model: Model, data: Dataset, observations: Observations, likelihood: str, pool: bool
) -> Residuals:
    if likelihood not in _LIKELIHOODS:
        raise ModelError(
            f"There is no likelihood {likelihood!r}. {suggest(likelihood, _LIKELIHOODS)}"
        )
    process, independent = Process.of(model), likelihood == "independent"
    if process.observation.counts:
        checks.check_counts(data, observations, process.observation.column)
    if independent:
        checks.check_not_negative(data, observations)
        model = _with_noise_fixed(model, process)
    residuals = BirthDeathResiduals(model, data, observations, process, independent, pool)
    if process.quantities[traces.OFFSET] == 0:
        checks.check_starts_at_zero(
            data, observations, residuals.traces, process.observation.counts
        )
    residuals.warnings += check_divisions(data, observations, residuals.traces)
    return residuals


def _with_noise_fixed(model: Model, process: Process) -> Model:
    """The independent likelihood takes its variances from the data, and has no use for these."""
    rest = (process.species, *model.pasts, process.observation.expr)
    used = set().union(*(expr.free_symbols for expr in expressions_in(rest)))
    return model.copy(
        parameters=tuple(
            p if p.symbol in used else replace(p, fixed=True) for p in model.parameters
        )
    ).with_spread(**{p.name: None for p in model.parameters if p.symbol not in used})


class BirthDeathResiduals(Residuals):
    def __init__(
        self,
        model: Model,
        data: Dataset,
        observations: Observations,
        process: Process,
        independent: bool,
        pool: bool,
    ) -> None:
        super().__init__(model, data, observations)
        self.process, self.independent = process, independent
        self.second_order_cost = 2.0 * self.population.n_varying + 1
        self.traces = design.single_traces(model, observations, design.cell_constants(model, data))
        self._compiled = compile_process(model, process)
        self._step = grid_step(self.traces, data.source) if process.feedback else None
        self._exact = process.observation.counts and not process.feedback and not independent
        check_density(self.population, process, self._compiled, self.traces, data.ids[0])

        units, scatter = self.traces, None
        if pool and not self.population.n_varying and (independent or not process.feedback):
            scattered = not self._exact and not independent
            self.unit_of_cell, self.cell_of_unit = design.find_repeats(
                self.traces, self.population.index, scattered
            )
            units = design.pooled_traces(units, self.unit_of_cell, self.cell_of_unit, self._exact)
            if scattered:
                scatter = design.scatter_matrices(self.traces, units, self.unit_of_cell)
        self._by_unit = self._runner(units, scatter)
        self._in_lanes = None
        if not (self._exact or independent or process.feedback) and LaneRunner.suits(
            process, self.n_units, scatter
        ):
            self._in_lanes = LaneRunner(self._by_unit, scatter)

    def _runner(self, units: traces.Design, scatter: Floats | None = None) -> Runner:
        table = None
        if self._exact:
            size = int(min(units.values.max(), _TABULATED_FACTORIALS)) + 1
            table = np.fromiter(map(math.lgamma, range(1, size + 1)), float, size)
        elif scatter is None and self._step is None and not self.independent:
            scatter = np.zeros(0)  # so that pooled and single traces share one compiled kernel
        return Runner(self._compiled, units, self._step, scatter, table, self.independent)

    @cached_property
    def _by_cell(self) -> Runner:
        return self._by_unit if self._by_unit.design is self.traces else self._runner(self.traces)

    def gradient(self, phi: Floats, units: Integers) -> tuple[Floats, Floats]:
        if self._in_lanes is not None:
            return self._in_lanes.gradient(phi, units)
        return self._by_unit.run(phi, units, len(self._compiled.scales))[1:]

    def _n_wanted(self, order: Order) -> int:
        columns = len(self._compiled.scales)
        return (0, self.population.n_varying, columns, columns)[order]

    def evaluate(
        self, phi: Floats, units: Integers, order: Order, tolerance: float = TOLERANCE
    ) -> Evaluation:
        if order == Order.SECOND:
            return self._second_order(phi, units)
        rows, wanted = len(units), self._n_wanted(order)
        information = np.zeros((rows, wanted, wanted))
        first = self._by_unit.run(phi, units, wanted, information)
        return Evaluation(*first, information, np.zeros((rows, 0, 0)), np.zeros((rows, 0, 0, 0)))

    def _second_order(self, phi: Floats, units: Integers) -> Evaluation:
        """By central differences of the exact first-order terms, in one call."""
        rows, columns, varying = len(units), phi.shape[1], self.population.n_varying
        steps = _DIFFERENCE * self._typical_change
        shifts = np.concatenate([np.zeros((1, columns)), np.diag(steps), -np.diag(steps)])
        shifts = shifts if varying else shifts[:1]
        shifted = (shifts[:, None] + phi).reshape(len(shifts) * rows, columns)
        found = self.evaluate(shifted, np.tile(units, len(shifts)), Order.FIRST)
        status, deviance, gradient, information = (
            part.reshape(len(shifts), rows, *part.shape[1:]) for part in found[:4]
        )

        def slopes(terms: np.ndarray) -> Floats:
            if not varying:
                return np.zeros((*terms.shape[1:], columns))
            change = terms[1 : columns + 1] - terms[columns + 1 :]
            return np.ascontiguousarray(np.moveaxis(change, 0, -1) / (2 * steps))

        worst = status.max(axis=0)
        return Evaluation(
            worst,
            np.where(worst == traces.OK, deviance[0], np.inf),
            gradient[0].copy(),
            information[0].copy(),
            slopes(gradient[..., :varying]),
            slopes(information[..., :varying, :varying]),
        )

    @cached_property
    def _typical_change(self) -> Floats:
        """An offset on the linear scale starts at zero, so only the data tell its size."""
        offset = self.process.quantities[traces.OFFSET]
        is_offset = [p.symbol == offset and p.scale == "linear" for p in self.population.parameters]
        return np.where(is_offset, 10 * self.traces.floor, self.population.typical_change)

    def moments(self, phi: Floats, cells: Integers, order: Order = Order.VALUE) -> Moments:
        mean, variance = self._by_cell.record(phi, cells, conditional=True)[1].T[:2].copy()
        free = self._by_cell.record(phi, cells, False, self._n_wanted(order))[1]
        prediction, total_variance, carried, persistence = free[:, :4].T.copy()
        jacobian = np.ascontiguousarray(free[:, 4:])
        return Moments(mean, variance, prediction, jacobian, total_variance, carried, persistence)

    def explain(self, phi: Floats, unit: int) -> str:
        code = self.evaluate(np.reshape(phi, (1, -1)), np.array([unit]), Order.FIRST).status[0]
        cell = self.cell_of_unit[unit]
        constants, name = self.traces.constants[cell], self.data.ids[cell]
        return describe_failure(self.population, self.process, phi, constants, name, code)

    def remedy_for_correlation(self, lasting: float) -> str:
        if self.independent:
            return "likelihood='independent' ignores that. Leave the likelihood at its default."
        if self.process.observation.counts:
            return "Bursts or noise do that, and bias the rates. Use counts=False."
        return "Check the shape of the model against the individual fits."

    def guesses(self) -> list[Floats]:
        rows = guesses.candidates(self.population, self.process, self.traces)
        return guesses.most_likely(self, rows)

    def review(self, phi: Floats) -> tuple[str, ...]:
        if len(phi) != len(self.data.ids):
            phi = phi[self.unit_of_cell]
        quantities = quantities_at(self.population, self.process, phi, self.traces.constants)
        typical = np.median(quantities, axis=0)
        dispersion = self._dispersion(phi)
        found = [
            self._missing_offset(phi, dispersion),
            checks.silent_cells(self.data, self.traces, typical[traces.OFFSET]),
            checks.overdispersed(self.process, dispersion, len(self.observations)),
            checks.short_record(self.model, self.process, typical, self.traces),
            checks.coarse_grid(self.process, typical, self._step),
        ]
        return tuple(warning for warning in found if warning)

    def _dispersion(self, phi: Floats) -> float:
        """The squared errors of the one-step predictions, over their variances."""
        if self.independent:
            return 1.0
        mean, variance = self._by_cell.record(phi, np.arange(len(phi)), True)[1].T[:2]
        return float(np.nansum((self.traces.values - mean) ** 2) / (np.nansum(variance) or 1.0))

    def _missing_offset(self, phi: Floats, dispersion: float) -> str | None:
        """A score test: what the fit would gain from one more parameter, a constant background."""
        offset = self.process.quantities[traces.OFFSET]
        if any(offset.has(p.symbol) and not p.fixed for p in self.model.parameters):
            return None
        model, quantities = self.model.copy(), list(self.process.quantities)
        name = "".join(p.name for p in model.parameters) + self.process.species.name + " offset"
        quantities[traces.OFFSET] += model.parameter(name, 0, scale="linear")
        signal = replace(self.process.observation, counts=False)
        process = replace(self.process, quantities=tuple(quantities), observation=signal)
        wider = BirthDeathResiduals(
            model, self.data, self.observations, process, self.independent, False
        )
        found = wider.evaluate(
            np.column_stack([phi, np.zeros(len(phi))]), np.arange(len(phi)), Order.FIRST
        )
        return checks.background(wider.population, found, self.traces, dispersion)
