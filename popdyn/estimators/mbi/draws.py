"""The draws that are kept: all of the population's, and a bounded share of the cells'."""

import numpy as np

from popdyn.estimators.mbi.chains import Stretch
from popdyn.estimators.mbi.positions import scores_at, values_at
from popdyn.inference.sampling.nuts import N_STATISTICS
from popdyn.population.hierarchy import Hierarchy

_MOST_OF_CELLS = 2000  # draws, over all chains


class Draws:
    """Arrays of chains by draws. `varying`, each unit's varying phi, has every `stride`-th."""

    def __init__(self, h: Hierarchy, chains: int) -> None:
        size = len(h.powers)
        self.whole = np.zeros((chains, 0, len(h.medians) + size**2))
        self.scores = np.zeros((chains, 0, len(h.centre)))
        self.statistics = np.zeros((chains, 0, N_STATISTICS))
        self.varying = np.zeros((chains, 0, len(h.index), size))
        self.stride = 1

    def __len__(self) -> int:
        return self.whole.shape[1]

    def add(self, h: Hierarchy, stretch: Stretch) -> None:
        whole, phi = values_at(h, stretch.positions)
        kept = phi[:, -len(self) % self.stride :: self.stride, :, : len(h.powers)]
        varying, stride = np.hstack([self.varying, kept]), self.stride
        while varying.shape[1] > max(_MOST_OF_CELLS // len(whole), 8):
            varying, stride = varying[:, ::2].copy(), 2 * stride
        scores = np.hstack([self.scores, scores_at(h, stretch.positions)])
        statistics = np.hstack([self.statistics, stretch.statistics])
        whole = np.hstack([self.whole, whole])
        # In one step, so that an interrupt leaves the arrays in agreement.
        vars(self).update(
            whole=whole, scores=scores, statistics=statistics, varying=varying, stride=stride
        )
