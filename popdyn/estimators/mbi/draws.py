"""The draws that are kept: all of the population's, and a bounded share of the cells'."""

import numpy as np

from popdyn.estimators.mbi.chains import Stretch
from popdyn.inference.sampling.nuts import N_STATISTICS
from popdyn.population.hierarchy import Hierarchy
from popdyn.population.positions import dimension, scores_at, values_at

_MOST_OF_CELLS = 2000  # draws, over all chains


class Draws:
    """Arrays of chains by draws. `varying`, each unit's varying phi, has every `stride`-th."""

    def __init__(self, h: Hierarchy, chains: int) -> None:
        self.theta, phi = values_at(h, np.zeros((chains, 0, dimension(h))))
        self.scores = np.zeros((chains, 0, len(h.centre)))
        self.statistics = np.zeros((chains, 0, N_STATISTICS))
        self.varying = phi[..., : len(h.powers)]
        self.stride = 1

    def __len__(self) -> int:
        return self.theta.shape[1]

    def add(self, h: Hierarchy, stretch: Stretch) -> None:
        theta, phi = values_at(h, stretch.positions)
        kept = phi[:, -len(self) % self.stride :: self.stride, :, : len(h.powers)]
        varying, stride = np.hstack([self.varying, kept]), self.stride
        while varying.shape[1] > max(_MOST_OF_CELLS // len(theta), 8):
            varying, stride = varying[:, ::2].copy(), 2 * stride
        scores = np.hstack([self.scores, scores_at(h, stretch.positions)])
        statistics = np.hstack([self.statistics, stretch.statistics])
        theta = np.hstack([self.theta, theta])
        # In one step, so that an interrupt leaves the arrays in agreement.
        vars(self).update(
            theta=theta, scores=scores, statistics=statistics, varying=varying, stride=stride
        )
