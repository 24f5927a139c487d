"""Fits that begin where a FOCE fit ended, for a fraction of its cost."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from popdyn.arrays import Floats
from popdyn.inference.cells.modes import find_modes
from popdyn.inference.cells.search import Search, heights
from popdyn.inference.laplace.curvature import observed_curvature
from popdyn.inference.laplace.descent import Descent, descend
from popdyn.inference.laplace.objective import Objective, Point
from popdyn.inference.laplace.start import resume
from popdyn.residuals import Order, compile_residuals
from popdyn.results.fit import Fit

_SWITCHES = 4  # two modes that nearly tie can each become best at the optimum for the other
_BETTER_MODE = 0.01
_MOST_ITERATIONS = 60


class Compiled(NamedTuple):
    objective: Objective
    point: Point


class WarmStart:
    """What refits share. It travels to other processes as plain data, and compiles there."""

    def __init__(self, fit: Fit) -> None:
        objective, point = resume(fit)
        self.model, self.data, self.x, self.z = fit.model, fit.data, point.x, fit.arrays["z"]
        expected = objective.curvature(point)
        curvature = observed_curvature(objective, point, expected) if len(point.x) else None
        ratios = np.linalg.eigvalsh(curvature.matrix) if curvature else np.zeros(1)
        self.observed = curvature.hessian if curvature and ratios.min() > 0.1 else expected
        # One that is much too steep would end a refit early.
        self.hessian = self.observed if ratios.max() < 1.9 else expected

        # One standard error of each entry of x if the others were known, or a typical change.
        coordinates, size = objective.coordinates, len(point.factor)
        typical = objective.residuals.population.typical_change[coordinates.columns()]
        self.errors = 1 / np.sqrt(np.abs(expected.diagonal()) / 2 + 1 / typical**2)
        self._diagonal = coordinates.pack(0 * point.medians, np.eye(size)) > 0

        # The varying parameters at each mode of the cells that have several; NaN elsewhere.
        self._rivals = np.zeros((len(self.z), 0, size))
        if point.factor.any():
            modes = find_modes(objective, point)
            real = np.isfinite(modes.heights) & np.isfinite(modes.heights[:, 1:2])
            phi = point.medians[objective.index][:, None, :size] + modes.z @ point.factor.T
            self._rivals = np.where(real[..., None], phi, np.nan)[:, real.any(axis=0)]

    @cached_property
    def compiled(self) -> Compiled:
        """The fit's objective, with a unit for each cell, and its optimum."""
        objective = Objective(compile_residuals(self.model, self.data, pool=False))
        return Compiled(objective, objective.at(self.x, self.z))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

    def near_boundary(self, x: Floats) -> np.ndarray:
        """The entries on the diagonal of U that are within a standard error of zero."""
        return self._diagonal & (np.abs(x) < self.errors)

    def off_boundary(self, x: Floats) -> Floats:
        """A zero on the diagonal of U has no gradient, so a refit that began there would stay."""
        return np.where(self.near_boundary(x), np.copysign(self.errors, x), x)

    def refit(
        self, objective: Objective, point: Point, hessian: Floats | None, goal: float
    ) -> Descent:
        """Down to an optimum at which no cell prefers another of the modes that the fit showed."""
        descent = descend(objective, point, hessian, goal, _MOST_ITERATIONS)
        for _ in range(_SWITCHES if self._rivals.size else 0):
            z = self._better_modes(objective, descent.point)
            if z is None or (point := objective.at(descent.point.x, z)).value == np.inf:
                break
            descent = descend(objective, point, descent.hessian, goal, _MOST_ITERATIONS)
        return descent

    def _better_modes(self, objective: Objective, point: Point) -> Floats | None:
        # A bootstrap holds some cells several times, and one search serves them all.
        units, first, copies = np.unique(objective.units, return_index=True, return_inverse=True)
        row, mode = np.nonzero(np.isfinite(self._rivals[units, :, 0]))
        if not len(row):
            return None
        search = Search(objective.residuals.evaluate, point.factor, objective.longest)
        base, z = point.medians[objective.index[first[row]]], point.z[first]
        starts = (self._rivals[units[row], mode] - base[:, : z.shape[1]]) @ search.inverse.T
        own = np.concatenate([heights(group.rows) for group in point.groups])[first]
        own -= np.minimum(point.decrements[first], 0.1)
        rivals = np.column_stack([z, own])[row]
        ends = search.run(base, starts, units[row], Order.SECOND, 1e-3, point.tolerance, 20, rivals)
        better = np.flatnonzero(heights(ends) < own[row] - _BETTER_MODE)
        better = better[np.argsort(-heights(ends)[better], kind="stable")]  # the best comes last
        z[row[better]] = ends.z[better]
        return z[copies] if len(better) else None
