"""The vector that an optimiser moves, and the medians and factor of Ω that it stands for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popdyn.arrays import Floats
from popdyn.population.population import Population


def factor_of(omega: Floats) -> Floats:
    """The lower triangular U with U U' = Ω, which may be singular."""
    factor = np.zeros(omega.shape)
    for j in range(len(omega)):
        column = omega[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > 1e-14 * omega[j, j]:
            factor[j:, j] = column / np.sqrt(column[0])
    return factor


@dataclass(frozen=True)
class Coordinates:
    """x is the `free` entries of the *whole* vector: every median, then U row by row.

    A subclass can give x another meaning, as a profile of a correlation needs.
    """

    population: Population
    held: Floats  # the whole vector, of which the entries that are not free are used
    free: np.ndarray

    @classmethod
    def of(cls, population: Population) -> "Coordinates":
        """With the model's own values as `held`."""
        held = np.append(population.medians, factor_of(population.model.omega_matrix()))
        return cls(
            population, held, np.append(population.estimated, np.tril(population.correlated))
        )

    def whole(self, x: Floats) -> Floats:
        whole = self.held.copy()
        whole[self.free] = x
        return whole

    def jacobian(self, x: Floats) -> Floats:
        """Of the whole vector, by x."""
        return self._selection

    @cached_property
    def _selection(self) -> Floats:
        return np.eye(len(self.held))[:, self.free]

    def pack(self, medians: Floats, factor: Floats) -> Floats:
        return np.append(medians, factor)[self.free]

    def split(self, whole: Floats) -> tuple[Floats, Floats]:
        """The medians and U of one whole vector, or of each row of many."""
        size, n_medians = self.population.n_varying, len(self.population.medians)
        return whole[..., :n_medians], whole[..., n_medians:].reshape(*whole.shape[:-1], size, size)

    def columns(self) -> np.ndarray:
        """For each entry of x, the column of phi whose units it has."""
        size = self.population.n_varying
        return np.append(self.population.owner, np.repeat(np.arange(size), size))[self.free]
