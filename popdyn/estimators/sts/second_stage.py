"""The second stage of a two-stage fit: which cells count, and their means and covariance."""

import numpy as np

from popdyn.arrays import Floats
from popdyn.data import Dataset
from popdyn.errors import DataError
from popdyn.population import Population
from popdyn.results.fit import Fit


def summarised_cells(fit: Fit) -> np.ndarray:
    """Which cells of an STS fit its estimates are of, whatever has been done to its tables."""
    if "summarised" in fit.arrays:
        return fit.arrays["summarised"]
    # A file of release 0.1.0 has only the table, and its runaway cells were counted.
    return _has_status(fit, "used", "runaway")


def unfitted_cells(fit: Fit) -> np.ndarray:
    """Which cells have no estimates of their own, as only those of an STS fit can."""
    if "unfitted" in fit.arrays:
        return fit.arrays["unfitted"]
    if fit.method != "STS":
        return np.zeros(len(fit.data.ids), dtype=bool)
    return _has_status(fit, "too few", "unsettled")


def _has_status(fit: Fit, *kinds: str) -> np.ndarray:
    # A parameter may be called "status" too, and then comes first.
    return fit.individuals[["status"]].iloc[:, -1].reindex(fit.data.ids).isin(kinds).to_numpy()


def summarise(
    population: Population, phi: Floats, index: np.ndarray, data: Dataset
) -> tuple[Floats, Floats, Floats]:
    """The medians, the cells' covariance about them, and the covariance of the medians."""
    count, estimated = len(population.medians), population.estimated
    members = np.bincount(index.ravel(), minlength=count)
    freedom = len(phi) - np.bincount(population.owner, estimated)
    if len(phi) < 2 or freedom.min() < 1 or not members.all():
        level = f" for {population.names[np.argmin(members)]}" if len(phi) > 1 else ""
        raise DataError(
            f"{data.source}: too few cells can be fitted alone to summarise them{level} "
            f"({len(phi)} of {len(data.ids)}). Each needs more observations than there are free "
            "parameters, and a maximum of its likelihood. Use FOCE, which pools the cells."
        )
    medians = np.where(
        estimated, np.bincount(index.ravel(), phi.ravel()) / members, population.medians
    )
    deviations = (phi - medians[index]) / np.sqrt(freedom)
    covariance = deviations.T @ deviations
    pairs = (index[:, :, None] * count + index[:, None, :]).ravel()
    together = np.bincount(pairs, minlength=count**2).reshape(count, count)
    weight = estimated / members
    errors = (
        covariance[np.ix_(population.owner, population.owner)] * together * np.outer(weight, weight)
    )
    return medians, covariance, errors
