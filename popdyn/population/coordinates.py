"""The free entries of θ, which are the vector x that an optimiser moves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popdyn.arrays import Floats, Integers, Mask
from popdyn.population.population import Population


@dataclass(frozen=True)
class Coordinates:
    population: Population
    held: Floats  # θ, of which the entries that are not free are used
    free: Mask

    @classmethod
    def of(cls, population: Population) -> "Coordinates":
        """With the model's own values as `held`."""
        return cls(population, population.theta, population.free)

    def theta(self, x: Floats) -> Floats:
        theta = self.held.copy()
        theta[self.free] = x
        return theta

    def x(self, medians: np.ndarray, factor: np.ndarray) -> np.ndarray:
        return self.population.pack(medians, factor)[self.free]

    @cached_property
    def jacobian(self) -> Floats:
        """Of θ, by x."""
        return np.eye(len(self.held))[:, self.free]

    @cached_property
    def columns(self) -> Integers:
        """For each entry of x, the column of phi whose units it has."""
        return self.population.theta_columns[self.free]

    @property
    def free_medians(self) -> Mask:
        return self.population.split(self.free)[0]

    @property
    def are_medians(self) -> Mask:
        """Which entries of x are medians."""
        return self.x(self.free_medians, np.zeros_like(self.population.correlated))
