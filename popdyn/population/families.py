"""How a parameter is distributed between cells, given its median and its spread.

In a "lognormal" population η is normal with covariance Ω, on each parameter's own scale. In a
"gamma" population each varying parameter is gamma distributed, independently of the others, with
the model's `value` as its median and its `spread` as the SD of its logarithm.
"""

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.errors import ModelError
from popdyn.population.population import Population

FAMILIES = ("lognormal", "gamma")
_LEAST_SPREAD = 1e-7  # stands in for zero, whose shape would be infinite


def gamma_shape(spread: Floats) -> Floats:
    """The shape k of the gamma distribution whose logarithm has this SD: trigamma(k) = SD²."""
    from scipy.special import polygamma

    variance = np.maximum(spread, _LEAST_SPREAD) ** 2
    shape = 0.5 + 1 / variance
    for _ in range(40):  # Newton's method on 1 / trigamma, which is convex and nearly straight
        trigamma = polygamma(1, shape)
        step = trigamma * (1 - trigamma / variance) / polygamma(2, shape)
        shape = shape + step
        if np.all(np.abs(step) < 1e-12 * shape):
            break
    return shape


def gamma_log_median(shape: Floats) -> Floats:
    """The logarithm of the median of a gamma variable whose mean is one."""
    from scipy.special import gammaincinv, gammaln

    # Where the median underflows, the distribution function is x^k / Γ(k + 1).
    tiny = (gammaln(shape + 1) - np.log(2)) / shape
    exact = np.log(gammaincinv(np.maximum(shape, 0.01), 0.5))
    return np.where(shape < 0.01, tiny, exact) - np.log(shape)


def gamma_eta(spread: Floats, normals: Floats) -> Floats:
    """log(value / median) at these standard normal scores of a gamma variable."""
    from scipy.special import gammainccinv, ndtr

    shape = gamma_shape(spread)
    ratio = np.maximum(gammainccinv(shape, ndtr(-normals)) / shape, np.finfo(float).tiny)
    return (np.log(ratio) - gamma_log_median(shape)) * (spread > 0)


def check_family(population: Population) -> None:
    """Refuse a gamma population of a parameter that can be negative, or is a fraction."""
    for p in population.parameters[: population.n_varying]:
        if population.model.population == "gamma" and p.scale != "log":
            raise ModelError(
                f"{p.name!r} varies on scale={p.scale!r}, and a gamma population covers only "
                "scale='log'. Use population='lognormal', or share it with with_spread."
            )


def eta_of_normals(family: str, factor: Floats, normals: Floats) -> Floats:
    """The η of cells that have these independent standard normal scores, a row a cell."""
    if family != "gamma":
        return normals @ factor.T
    return gamma_eta(np.sqrt(np.sum(factor**2, axis=1)), normals)


def draw_cells(
    population: Population,
    medians: Floats,
    factor: Floats,
    rng: np.random.Generator,
    cells: Integers | None = None,
) -> Floats:
    """phi for these cells (by default, each one once), in the model's family. Ω is U U'."""
    check_family(population)
    phi = medians[population.index if cells is None else population.index[cells]]
    normals = rng.standard_normal((len(phi), population.n_varying))
    phi[:, : population.n_varying] += eta_of_normals(population.model.population, factor, normals)
    return phi
