"""-2 log-likelihood under FOCE with interaction, and its exact gradient."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.inference.cells.newton import Rows
from popdyn.inference.cells.noiseless import ExactFits, NoNoise, zero_noise
from popdyn.inference.cells.search import (
    ROUGH_TOLERANCE,
    Search,
    decrements,
    heights,
    longest_steps,
    replace_rows,
    scratch_for,
    spread_points,
)
from popdyn.inference.laplace.terms import cell_terms, predict_modes
from popdyn.population.coordinates import Coordinates
from popdyn.residuals import Order, Residuals
from popdyn.residuals.seam import TOLERANCE
from popdyn.runtime.progress import Progress
from popdyn.runtime.threads import groups, map_threads

FINE = 1e-8  # the decrement to which modes are found where the answer is read off
_BETTER_MODE = 0.01  # by which deviance + z.z must fall for a cell to change its mode
_UNSETTLED_MODE = 1e-2
_NO_SLOPES = np.zeros((0, 0, 0, 0))


class Group(NamedTuple):
    """Units that one thread takes at a time."""

    rows: Rows
    terms: Floats  # each unit's term, its gradient by base, and its gradient by U
    covariances: Floats
    expected: Floats
    by_omega: Floats
    total: Floats  # the sum of the terms, then its gradient by the whole vector


@dataclass(frozen=True)
class Point:
    """The objective at x; infinite if any cell cannot be solved there."""

    x: Floats
    value: float
    gradient: Floats
    medians: Floats
    factor: Floats
    groups: list[Group]
    precision: float
    tolerance: float

    @property
    def z(self) -> Floats:
        return np.concatenate([group.rows.z + _last_step(group.rows) for group in self.groups])

    @property
    def eta(self) -> Floats:
        return self.z @ self.factor.T

    @property
    def covariances(self) -> Floats:
        """Of each unit's η, given its data."""
        return np.concatenate([group.covariances for group in self.groups])

    @property
    def terms(self) -> Floats:
        return np.concatenate([group.terms[:, 0] for group in self.groups])

    @property
    def decrements(self) -> Floats:
        """How far above its mode each unit's search ended."""
        return np.concatenate([decrements(group.rows) for group in self.groups])

    @property
    def unsettled(self) -> np.ndarray:
        """The units whose search ended short of a mode."""
        return self.decrements > _UNSETTLED_MODE


def _last_step(rows: Rows) -> Floats:
    return np.where(decrements(rows)[:, None] < 0.1, rows.direction, 0)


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
        self.index = residuals.population.index[residuals.cell_of_unit[self.units]]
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
        medians, factor = self.coordinates.split(self.coordinates.whole(x))
        search = Search(self.residuals.evaluate, factor, self.longest)

        def work(number: int) -> Group:
            part = self._slices[number]
            base, units = medians[self.index[part]], self.units[part]
            z = np.zeros((len(units), len(factor)))
            if isinstance(near, Point):
                old = near.groups[number].rows
                predict_modes(old, near.factor, base, factor, z, scratch_for(base.shape[1]))
            elif near is not None:
                z[:] = near[part]
            if len(factor) and (near is None or (precision > 1e-6 and self._cheap_first_order)):
                search.run(base, z, units, Order.VARYING, 0.03, max(tolerance, ROUGH_TOLERANCE), 20)
            rows = search.run(base, z, units, self._order, precision, tolerance)
            if near is not None and len(failed := np.flatnonzero(np.isinf(heights(rows)))):
                again = search.run(
                    base[failed], 0 * z[failed], units[failed], self._order, precision, tolerance
                )
                replace_rows(rows, failed, again)
            return self._group(rows, factor, number)

        found = map_threads(work, range(len(self._slices)))
        return self._point(x, medians, factor, found, precision, tolerance)

    def check_noise(self, point: Point) -> None:
        """Raise NoNoise where every cell is fitted exactly, and the noise is still free to fall."""
        height = sum(float(heights(group.rows).sum()) for group in point.groups)
        if not height < self._suspect_height:
            return
        residuals, population = self.residuals, self.residuals.population
        phi = point.medians[self.index]
        phi[:, : population.n_varying] += point.eta
        exact = self._exact_fits.outputs(phi, residuals.cell_of_unit[self.units])
        columns = self._exact_fits.noise_terms(exact.min(axis=0))
        if (columns[population.owner] & self.coordinates.free[: len(point.medians)]).any():
            names = [population.parameters[column].name for column in np.flatnonzero(columns)]
            remedy = " Use FOCE or STS for the estimates alone, or give the data some noise."
            raise NoNoise(zero_noise(names) + remedy, point.x, point.z, columns)

    @cached_property
    def _exact_fits(self) -> ExactFits:
        return ExactFits(self.residuals)

    @cached_property
    def _suspect_height(self) -> float:
        counts = self.residuals.unit_counts[self.units]
        # A cell with as many random effects as values can be fitted exactly whatever its noise.
        if counts.max() <= self.residuals.population.n_varying:
            return -np.inf
        return float(self._exact_fits.suspect_deviances[self.units].sum())

    @property
    def _cheap_first_order(self) -> bool:
        return self.residuals.second_order_cost > 4

    def _group(self, rows: Rows, factor: Floats, number: int) -> Group:
        (n, width), size, whole = rows.base.shape, len(factor), len(self.coordinates.held)
        index = self.index[self._slices[number]]
        terms, covariances = np.zeros((n, 1 + width + size * size)), np.zeros((n, size, size))
        sums = np.zeros((whole, whole)), np.zeros((size, size))
        cell_terms(rows, factor, index, terms, covariances, sums, scratch_for(width))
        total = terms.sum(axis=0)
        if whole - size * size > width:  # some median is by level
            by_median = np.bincount(index.ravel(), terms[:, 1 : 1 + width].ravel(), whole - size**2)
            total = np.concatenate([total[:1], by_median, total[1 + width :]])
        # The slopes are most of a point's memory, and nothing reads them again.
        return Group(Rows(*rows[:-1], _NO_SLOPES), terms, covariances, *sums, total)

    def _point(
        self,
        x: Floats,
        medians: Floats,
        factor: Floats,
        found: list[Group],
        precision: float,
        tolerance: float,
    ) -> Point:
        self.evaluations += 1
        total = sum((group.total for group in found[1:]), found[0].total)
        value = float(total[0]) if np.isfinite(total).all() else np.inf
        gradient = np.nan_to_num(total[1:]) if value == np.inf else total[1:]
        if self.bar is not None:
            self.bar.advance(note=f"(-2LL {value:.2f})")
        gradient = gradient @ self.coordinates.jacobian(x)
        return Point(x, value, gradient, medians, factor, found, precision, tolerance)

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
        ring = np.sqrt(size + 2) * spread_points(size, 2 * size * effort)
        ring[2 * size :] *= 1.6
        fixed = np.concatenate([np.zeros((1, size)), ring])

        def work(number: int) -> Floats:
            group, units = point.groups[number], self.units[self._slices[number]]
            rows, z = group.rows, group.rows.z.copy()
            starts = [np.broadcast_to(fixed[:, None], (len(fixed), *z.shape))]
            starts += search.scans(self.residuals, rows, far=effort > 0)
            found, height = search.best_restart(rows, units, np.concatenate(starts), Order.VARYING)
            # A rough height is only a hint, so those near the old mode's are measured exactly.
            elsewhere = np.abs(found - z).max(axis=1) > 1e-2
            hinted = np.flatnonzero(elsewhere & (height < heights(rows) + _BETTER_MODE))
            if len(hinted):
                exact = search.run(
                    rows.base[hinted],
                    found[hinted],
                    units[hinted],
                    self._order,
                    1e-5,
                    point.tolerance,
                )
                before = heights(rows)[hinted] - np.minimum(decrements(rows)[hinted], 0.1)
                better = heights(exact) < before - _BETTER_MODE
                if cautious:
                    better &= _terms_of(exact, point.factor) < group.terms[hinted, 0]
                z[hinted[better]] = exact.z[better]
            return z

        z = np.concatenate(map_threads(work, range(len(self._slices))))
        old = np.concatenate([group.rows.z for group in point.groups])
        if not (changed := int((z != old).any(axis=1).sum())):
            return point, 0
        return self.at(point.x, z, min(point.precision, 1e-6), point.tolerance), changed

    def curvature(self, point: Point) -> Floats:
        """The expected Hessian by x, with the curvature that Ω = U U' adds where U is small."""
        lower = sum(group.expected for group in point.groups[1:]) + point.groups[0].expected
        whole = lower + lower.T - np.diag(lower.diagonal())
        if size := len(point.factor):
            by_omega = (
                sum(group.by_omega for group in point.groups) * self.residuals.population.correlated
            )
            unit = self.sizes(point)[:size]
            values, vectors = np.linalg.eigh(by_omega * np.outer(unit, unit))
            vectors /= unit[:, None]
            bend = 2 * (vectors * np.abs(values)) @ vectors.T
            first = len(whole) - size * size
            for column in range(size):
                whole[first + column :: size, first + column :: size] += bend
        jacobian = self.coordinates.jacobian(point.x)
        return jacobian.T @ whole @ jacobian

    def sizes(self, point: Point) -> Floats:
        """`Population.typical_change` at this point, whatever the units of the start values."""
        population, size = self.residuals.population, len(point.factor)
        first = self.index[0]
        information = sum(group.expected[first, first] for group in point.groups) / len(self.units)
        sizes = np.abs(point.medians[first])
        sizes[:size] += np.linalg.norm(point.factor, axis=1)
        sizes = np.maximum(sizes, 1 / np.sqrt(np.where(information > 0, information, np.inf)))
        linear = np.array([p.scale == "linear" for p in population.parameters], dtype=bool)
        return np.where(linear & (sizes > 0), sizes, 1.0)

    def scores(self, point: Point) -> Floats:
        """Each unit's share of the gradient."""
        terms, width = np.concatenate([group.terms for group in point.groups]), self.index.shape[1]
        by_median = np.zeros((len(terms), len(point.medians)))
        np.put_along_axis(by_median, self.index, terms[:, 1 : 1 + width], axis=1)
        return np.hstack([by_median, terms[:, 1 + width :]]) @ self.coordinates.jacobian(point.x)


def _terms_of(rows: Rows, factor: Floats) -> Floats:
    size = len(factor)
    precision = np.eye(size) + factor.T @ np.nan_to_num(rows.information[:, :size, :size]) @ factor
    return heights(rows) + np.linalg.slogdet(precision)[1]
