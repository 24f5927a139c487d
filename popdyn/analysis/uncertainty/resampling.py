"""One refit of a bootstrap: which cells it draws, for the fit's estimator to fit again."""

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.errors import DataError, some
from popdyn.estimators.protocol import estimator_of
from popdyn.messages import call
from popdyn.population import Population
from popdyn.residuals.observations import read_observations
from popdyn.results.fit import Fit

FEW_CELLS = 10
_LEAST_CELLS = 5


class Resampler:
    """Draws as many cells from each group as it has. A group shares every `by=` level."""

    def __init__(self, fit: Fit, population: Population) -> None:
        cells = np.flatnonzero((read_observations(fit.model, fit.data).counts > 0) & fit.summarised)
        if len(cells) < _LEAST_CELLS:
            raise DataError(
                f"{fit.data.source}: {len(cells)} cells are too few to resample; a bootstrap needs "
                f"at least {_LEAST_CELLS}. Use {call('popdyn.profile')}."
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
                f"resample. Leave that cell out, or use {call('popdyn.profile')}."
            )
        self._cells = cells[np.argsort(group.ravel(), kind="stable")]  # a column in numpy 2.0.0
        self._sizes = np.repeat(sizes, sizes)
        self._firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
        self._refit = estimator_of(fit).refitter(fit)

    def draw(self, rng: np.random.Generator) -> Integers:
        return np.sort(self._cells[self._firsts + rng.integers(self._sizes)])

    def refit(self, rng: np.random.Generator) -> Floats | str:
        """θ of one resample, or why it has none."""
        return self._refit(self.draw(rng))
