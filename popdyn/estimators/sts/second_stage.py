"""The second stage: the means and covariance of the cells' estimates, and their errors."""

import numpy as np

from popdyn.arrays import Floats, Integers, Mask
from popdyn.data import Dataset
from popdyn.errors import DataError
from popdyn.inference.flat import FLAT_LENGTH
from popdyn.population import Population, factor_of
from popdyn.results.state import Uncertainty


def summarise(
    population: Population, phi: Floats, cells: Integers, data: Dataset
) -> tuple[Floats, Floats]:
    """θ from these cells' rows of phi, and the covariance of its medians."""
    design, estimated, size = (
        population.design.take(cells),
        population.estimated,
        population.n_varying,
    )
    phi, members = phi[cells], design.total()
    freedom = len(phi) - np.bincount(population.owner, estimated)
    if len(phi) < 2 or freedom.min() < 1 or not members.all():
        level = f" for {population.names[np.argmin(members)]}" if len(phi) > 1 else ""
        raise DataError(
            f"{data.source}: too few cells can be fitted alone to summarise them{level} "
            f"({len(phi)} of {len(data.ids)}). Each needs more observations than there are free "
            "parameters, and a maximum of its likelihood. Use FOCE, which pools the cells."
        )
    medians = np.where(estimated, design.total(phi) / members, population.medians)
    deviations = (phi - design.apply(medians)) / np.sqrt(freedom)
    covariance, weight = deviations.T @ deviations, estimated / members
    errors = covariance[np.ix_(design.owner, design.owner)] * design.total_matrix()
    factor = factor_of(covariance[:size, :size] * population.correlated)
    return population.pack(medians, factor), errors * np.outer(weight, weight)


def summary_of(population: Population, phi: Floats, data: Dataset, cells: Integers) -> Floats:
    """A cell fitted alone has the same estimate among any others, so this is a complete refit."""
    return summarise(population, phi, cells, data)[0]


def uncertainty_of(
    population: Population, factor: Floats, errors: Floats, n: int, arbitrary: Mask
) -> Uncertainty:
    """Normal theory: U is the true factor times a triangle of independent errors (Bartlett)."""
    directions = [population.pack(column, 0 * factor) for column in factor_of(errors).T]
    for a, b in np.argwhere(np.tril(population.correlated)):
        change = np.zeros(factor.shape)
        change[:, b] = factor[:, a] / np.sqrt((n - 1) * (2 if a == b else 1))
        directions.append(population.pack(np.zeros(len(errors)), change))
    columns = population.theta_columns
    flat = np.diag(population.typical_change[columns])[:, arbitrary[columns] & population.free]
    return Uncertainty(np.column_stack(directions), FLAT_LENGTH * flat)
