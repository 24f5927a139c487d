"""Posterior medians without some cells, from the Laplace approximation around them.

Reweighting the draws would fail where it matters: without a gross outlier, the posterior lies far
from all of them.
"""

from functools import cached_property

import numpy as np

from popdyn.arrays import Floats
from popdyn.inference.laplace.leave_out import LaplaceLeaveOut
from popdyn.inference.laplace.objective import Prior
from popdyn.population.priors import MEDIAN_SD, SCORES, given_tables
from popdyn.population.quantities import with_moments


class MbiLeaveOut(LaplaceLeaveOut):
    @cached_property
    def _prior(self) -> Prior:
        """As wide as the real priors, with the slope that puts the optimum at the estimates."""
        widths = np.array([np.inf if x == "linear" else MEDIAN_SD for x in self.population.scales])
        for k, table in given_tables(self.residuals.population).items():
            widths[k] = np.ptp(np.interp([-1, 1], SCORES, table)) / 2
        factor = self._point.factor
        spreads = np.broadcast_to(np.linalg.norm(factor, axis=1, keepdims=True), factor.shape)
        return Prior(self._x, -self._point.gradient, self._coordinates.x(widths, spreads) ** -2)

    def _quantities(self, thetas: Floats) -> dict[str, Floats]:
        return with_moments(self.population, thetas)
