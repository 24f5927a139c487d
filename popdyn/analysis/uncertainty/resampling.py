"""One refit of a bootstrap: which cells it draws, and how each estimator fits them again."""

from abc import ABC, abstractmethod

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.errors import DataError, some
from popdyn.estimators.sts.second_stage import summarise, summarised_cells
from popdyn.inference.centring import centred_fit
from popdyn.inference.laplace.descent import newton_step
from popdyn.inference.laplace.objective import Objective
from popdyn.inference.laplace.optimum import find_optimum, onto_boundary
from popdyn.inference.laplace.refits import WarmStart
from popdyn.population import Population
from popdyn.population.coordinates import factor_of
from popdyn.residuals.observations import read_observations
from popdyn.results.fit import Fit

FEW_CELLS = 10
_LEAST_CELLS = 5
_GOAL = 2e-3  # in -2LL: a twentieth of a standard error, before the last step
_SETTLED = 0.05


class Resampler(ABC):
    """Draws as many cells from each group as it has. A group shares every `by=` level."""

    def __init__(self, fit: Fit, population: Population, cells: Integers) -> None:
        if len(cells) < _LEAST_CELLS:
            raise DataError(
                f"{fit.data.source}: {len(cells)} cells are too few to resample; a bootstrap needs "
                f"at least {_LEAST_CELLS}. Use popdyn.profile."
            )
        levels, group, sizes = np.unique(
            population.index[cells], axis=0, return_inverse=True, return_counts=True
        )
        self.smallest_group = int(sizes.min())
        if self.smallest_group < 2:
            lone = zip(population.parameters, levels[sizes.argmin()], strict=True)
            raise DataError(
                f"{fit.data.source}: only one cell has "
                f"{some(population.names[k] for p, k in lone if p.by)}, which is too few to "
                "resample. Leave that cell out, or use popdyn.profile."
            )
        self._cells = cells[np.argsort(group.ravel(), kind="stable")]  # a column in numpy 2.0.0
        self._sizes = np.repeat(sizes, sizes)
        self._firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)

    def draw(self, rng: np.random.Generator) -> Integers:
        return np.sort(self._cells[self._firsts + rng.integers(self._sizes)])

    @abstractmethod
    def refit(self, rng: np.random.Generator) -> Floats | str:
        """The medians and U of one resample, or why it has none."""


class _TwoStage(Resampler):
    """A cell fitted alone has the same estimate in any resample, so only the summary is redone."""

    def __init__(self, fit: Fit, population: Population) -> None:
        super().__init__(fit, population, np.flatnonzero(summarised_cells(fit)))
        self._population, self._phi, self._data = population, fit.arrays["phi"], fit.data

    def refit(self, rng: np.random.Generator) -> Floats | str:
        cells, population = self.draw(rng), self._population
        index, size = population.index[cells], population.n_varying
        medians, covariance, _ = summarise(population, self._phi[cells], index, self._data)
        return np.append(medians, factor_of(covariance[:size, :size] * population.correlated))


class _Foce(Resampler):
    def __init__(self, fit: Fit, population: Population) -> None:
        counts = read_observations(fit.model, fit.data).counts
        super().__init__(fit, population, np.flatnonzero(counts))
        self._centring, centred = centred_fit(fit, "bootstrap")
        self._warm = WarmStart(centred)

    def refit(self, rng: np.random.Generator) -> Floats | str:
        end = self._centred_refit(self.draw(rng))
        return end if isinstance(end, str) else self._centring.whole(end)

    def _centred_refit(self, cells: Integers) -> Floats | str:
        warm = self._warm
        objective = Objective(warm.compiled.objective.residuals, units=cells)
        point = objective.at(warm.off_boundary(warm.x), warm.z[cells], 1e-3)
        if point.value == np.inf:
            point = objective.at(warm.x, warm.z[cells])
        descent = warm.refit(objective, point, None, _GOAL)
        point = descent.point
        if not descent.decrement < _SETTLED:
            optimum = find_optimum(objective, point)
            return optimum.problem or objective.coordinates.whole(optimum.point.x)
        if warm.near_boundary(point.x).any():
            descent = warm.refit(objective, point, descent.hessian, _GOAL / 100)
            return objective.coordinates.whole(
                onto_boundary(objective, descent.point, descent.hessian).x
            )
        # The last step is too short to need an evaluation.
        step = newton_step(descent.hessian, point.gradient, warm.errors)[0]
        return objective.coordinates.whole(point.x + step)


def resampler_of(fit: Fit, population: Population) -> Resampler:
    return (_TwoStage if fit.method == "STS" else _Foce)(fit, population)
