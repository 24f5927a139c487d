"""-2 log-likelihood under FOCE with interaction, and its exact gradient."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.inference.cells.newton import Rows
from popdyn.inference.cells.noiseless import ExactFits, NoNoise, zero_noise
from popdyn.inference.cells.search import (
    ROUGH_TOLERANCE,
    Search,
    distant_starts,
    longest_steps,
    precision_in_z,
    scratch_for,
)
from popdyn.inference.laplace.terms import Terms, cell_terms, predict_modes
from popdyn.population.coordinates import Coordinates
from popdyn.population.derivatives import add_factor_curvature, cell_gradients
from popdyn.residuals import TOLERANCE, Order, Residuals
from popdyn.runtime.progress import Progress
from popdyn.runtime.threads import groups, map_threads

FINE = 1e-8  # the decrement to which modes are found where the answer is read off
_BETTER_MODE = 0.01  # by which deviance + z.z must fall for a cell to change its mode
_UNSETTLED_MODE = 1e-2
_NO_SLOPES = np.zeros((0, 0, 0, 0))


class Batch(NamedTuple):
    """Units that one thread takes at a time."""

    rows: Rows
    terms: Terms
    value: float


@dataclass(frozen=True)
class Point:
    """The objective at x; infinite if any cell cannot be solved there."""

    x: Floats
    value: float
    gradient: Floats
    medians: Floats
    factor: Floats
    batches: list[Batch]
    precision: float
    tolerance: float

    @property
    def z(self) -> Floats:
        return np.concatenate([batch.rows.z + _last_step(batch.rows) for batch in self.batches])

    @property
    def eta(self) -> Floats:
        return self.z @ self.factor.T

    @property
    def covariances(self) -> Floats:
        """Of each unit's η, given its data."""
        return np.concatenate([batch.terms.covariances for batch in self.batches])

    @property
    def terms(self) -> Floats:
        return np.concatenate([batch.terms.values for batch in self.batches])

    @property
    def decrements(self) -> Floats:
        """How far above its mode each unit's search ended."""
        return np.concatenate([batch.rows.decrements for batch in self.batches])

    @property
    def unsettled(self) -> np.ndarray:
        """The units whose search ended short of a mode."""
        return self.decrements > _UNSETTLED_MODE


def _last_step(rows: Rows) -> Floats:
    return np.where(rows.decrements[:, None] < 0.1, rows.direction, 0)


class Objective:
    """`units` may leave some out or repeat them, as a bootstrap does."""

    def __init__(
        self,
        residuals: Residuals,
        coordinates: Coordinates | None = None,
        units: Integers | None = None,
        bar: Progress | None = None,
    ) -> None:
        self.residuals, self.bar = residuals, bar
        self.coordinates = coordinates or Coordinates.of(residuals.population)
        self.units = np.arange(residuals.n_units) if units is None else units
        self.population = residuals.population
        self.design = self.population.design.take(residuals.cell_of_unit[self.units])
        self.longest = longest_steps(residuals)
        self.evaluations = 0
        self._slices = groups(len(self.units), 256 if len(self.units) <= 4096 else 1024)
        self._order = Order.SECOND if residuals.population.n_varying else Order.FIRST

    def at(
        self,
        x: Floats,
        near: Point | Floats | None = None,
        precision: float = FINE,
        tolerance: float = TOLERANCE,
    ) -> Point:
        """With each mode sought from a nearby point's prediction, from given z, or from zero."""
        medians, factor = self.population.split(self.coordinates.theta(x))
        bases = self.design.apply(medians)
        search = Search(self.residuals.evaluate, factor, self.longest)

        def work(number: int) -> Batch:
            part = self._slices[number]
            base, units = bases[part], self.units[part]
            z = np.zeros((len(units), len(factor)))
            if isinstance(near, Point):
                old = near.batches[number].rows
                predict_modes(old, near.factor, base, factor, z, scratch_for(base.shape[1]))
            elif near is not None:
                z[:] = near[part]
            if len(factor) and (near is None or (precision > 1e-6 and self._cheap_first_order)):
                search.run(base, z, units, Order.VARYING, 0.03, max(tolerance, ROUGH_TOLERANCE), 20)
            rows = search.run(base, z, units, self._order, precision, tolerance)
            if near is not None and len(failed := np.flatnonzero(np.isinf(rows.costs))):
                again = search.run(
                    base[failed], 0 * z[failed], units[failed], self._order, precision, tolerance
                )
                for kept, new in zip(rows, again, strict=True):
                    kept[failed] = new
            return self._batch(rows, factor, number)

        found = map_threads(work, range(len(self._slices)))
        self.evaluations += 1
        value = sum(batch.value for batch in found)
        gradient = sum((batch.terms.gradient for batch in found[1:]), found[0].terms.gradient)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            value, gradient = np.inf, np.nan_to_num(gradient)
        if self.bar is not None:
            self.bar.advance(note=f"(-2LL {value:.2f})")
        gradient = gradient @ self.coordinates.jacobian
        return Point(x, value, gradient, medians, factor, found, precision, tolerance)

    def phi(self, point: Point) -> Floats:
        """Each unit's parameters at its mode."""
        phi = self.design.apply(point.medians)
        phi[:, : len(point.factor)] += point.eta
        return phi

    def check_noise(self, point: Point) -> None:
        """Raise NoNoise where every cell is fitted exactly, and the noise is still free to fall."""
        cost = sum(float(batch.rows.costs.sum()) for batch in point.batches)
        if not cost < self._suspect_cost:
            return
        residuals, population = self.residuals, self.population
        exact = self._exact_fits.outputs(self.phi(point), residuals.cell_of_unit[self.units])
        columns = self._exact_fits.noise_terms(exact.min(axis=0))
        if (columns[population.owner] & self.coordinates.free_medians).any():
            names = [population.parameters[column].name for column in np.flatnonzero(columns)]
            remedy = " Use FOCE or STS for the estimates alone, or give the data some noise."
            raise NoNoise(zero_noise(names) + remedy, point.x, point.z, columns)

    @cached_property
    def _exact_fits(self) -> ExactFits:
        return ExactFits(self.residuals)

    @cached_property
    def _suspect_cost(self) -> float:
        counts = self.residuals.unit_counts[self.units]
        # A cell with as many random effects as values can be fitted exactly whatever its noise.
        if counts.max() <= self.population.n_varying:
            return -np.inf
        return float(self._exact_fits.suspect_deviances[self.units].sum())

    @property
    def _cheap_first_order(self) -> bool:
        return self.residuals.second_order_cost > 4

    def _batch(self, rows: Rows, factor: Floats, number: int) -> Batch:
        (n, width), size, count = rows.base.shape, len(factor), len(self.coordinates.held)
        of_cells = n, (n, width), (n, size, size), (n, size, size)
        terms = Terms(*map(np.zeros, (*of_cells, count, (count, count), (size, size))))
        index = self.design.index[self._slices[number]]
        value = cell_terms(rows, factor, index, terms, scratch_for(width))
        # The slopes are most of a point's memory, and nothing reads them again.
        return Batch(rows._replace(information_slope=_NO_SLOPES), terms, value)

    def restart(self, point: Point, effort: int = 1, cautious: bool = False) -> tuple[Point, int]:
        """Search again for each unit's best mode. Returns the point, and how many units changed.

        The best mode is the one with the least deviance + z.z. Two that nearly tie can each become
        best at the optimum for the other; `cautious` ends that by changing a mode only where the
        objective gains too. An `effort` of 0 leaves out the distant starts.
        """
        size = len(point.factor)
        if not point.factor.any():
            return point, 0
        search = Search(self.residuals.evaluate, point.factor, self.longest)
        fixed = distant_starts(size, 2 * size * effort)

        def work(number: int) -> Floats:
            batch, units = point.batches[number], self.units[self._slices[number]]
            rows, z = batch.rows, batch.rows.z.copy()
            starts = [np.broadcast_to(fixed[:, None], (len(fixed), *z.shape))]
            starts += search.scans(self.residuals, rows, far=effort > 0)
            found, cost = search.best_restart(rows, units, np.concatenate(starts), Order.VARYING)
            # A rough cost is only a hint, so those near the old mode's are measured exactly.
            elsewhere = np.abs(found - z).max(axis=1) > 1e-2
            hinted = np.flatnonzero(elsewhere & (cost < rows.costs + _BETTER_MODE))
            if len(hinted):
                base, z_hinted, own = rows.base[hinted], found[hinted], units[hinted]
                exact = search.run(base, z_hinted, own, self._order, 1e-5, point.tolerance)
                before = rows.costs[hinted] - np.minimum(rows.decrements[hinted], 0.1)
                better = exact.costs < before - _BETTER_MODE
                if cautious:
                    better &= _terms_of(exact, point.factor) < batch.terms.values[hinted]
                z[hinted[better]] = exact.z[better]
            return z

        z = np.concatenate(map_threads(work, range(len(self._slices))))
        old = np.concatenate([batch.rows.z for batch in point.batches])
        if not (changed := int((z != old).any(axis=1).sum())):
            return point, 0
        return self.at(point.x, z, min(point.precision, 1e-6), point.tolerance), changed

    def curvature(self, point: Point) -> Floats:
        """The expected Hessian by x, with the curvature that Ω = U U' adds where U is small."""
        terms = [batch.terms for batch in point.batches]
        lower = sum(each.expected for each in terms[1:]) + terms[0].expected
        hessian = lower + lower.T - np.diag(lower.diagonal())
        if size := len(point.factor):
            by_omega = sum(each.by_omega for each in terms) * self.population.correlated
            unit = self.sizes(point)[:size]
            values, vectors = np.linalg.eigh(by_omega * np.outer(unit, unit))
            vectors /= unit[:, None]
            add_factor_curvature(hessian, (vectors * np.abs(values)) @ vectors.T)
        jacobian = self.coordinates.jacobian
        return jacobian.T @ hessian @ jacobian

    def sizes(self, point: Point) -> Floats:
        """`Population.typical_change` at this point, whatever the units of the start values."""
        population, size = self.population, len(point.factor)
        first, count = self.design.index[0], len(self.units)
        information = sum(batch.terms.expected[first, first] for batch in point.batches) / count
        sizes = np.abs(point.medians[first])
        sizes[:size] += np.linalg.norm(point.factor, axis=1)
        sizes = np.maximum(sizes, 1 / np.sqrt(np.where(information > 0, information, np.inf)))
        return np.where(population.linear & (sizes > 0), sizes, 1.0)

    def scores(self, point: Point) -> Floats:
        """Each unit's share of the gradient."""
        by_phi = np.concatenate([batch.terms.by_phi for batch in point.batches])
        by_factor = np.concatenate([batch.terms.by_factor for batch in point.batches])
        by_theta = cell_gradients(by_phi, by_factor, self.design.index, len(point.medians))
        return by_theta @ self.coordinates.jacobian


class Prior(NamedTuple):
    """A term of the objective that is quadratic in x."""

    centre: Floats
    slope: Floats
    precision: Floats


class PenalisedObjective(Objective):
    """`options` are those of an Objective."""

    def __init__(self, residuals: Residuals, prior: Prior, *options: Any) -> None:
        super().__init__(residuals, *options)
        self.prior = prior

    def at(self, x: Floats, *arguments: Any, **keywords: Any) -> Point:
        point, offset = super().at(x, *arguments, **keywords), x - self.prior.centre
        pull = self.prior.precision * offset
        value = point.value + float((self.prior.slope + pull) @ offset)
        return replace(point, value=value, gradient=point.gradient + self.prior.slope + 2 * pull)

    def curvature(self, point: Point) -> Floats:
        return super().curvature(point) + 2 * np.diag(self.prior.precision)


def _terms_of(rows: Rows, factor: Floats) -> Floats:
    return rows.costs + np.linalg.slogdet(precision_in_z(factor, rows.information))[1]
