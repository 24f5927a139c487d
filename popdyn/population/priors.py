"""Priors, each as a table of a parameter's unconstrained value by its standard normal score.

The sampler moves the score, so a prior with edges, such as a uniform one, has no wall to hit.
"""

import numpy as np

from popdyn.arrays import Floats
from popdyn.errors import ModelError
from popdyn.messages import call
from popdyn.population.hierarchy import TABLE_EDGE, TABLE_STEP
from popdyn.population.population import Population
from popdyn.population.scales import to_free, to_natural
from popdyn.symbolic.parameters import SCALES, Parameter

SCORES = np.linspace(-TABLE_EDGE, TABLE_EDGE, round(2 * TABLE_EDGE / TABLE_STEP) + 1)
MEDIAN_SD = 2.0  # on logs and logits
_LINEAR_SD = 10.0  # in sizes of the parameter
_SPREAD = 0.3
_SPREAD_SD, _LINEAR_SPREAD_SD = 1.0, 2.0  # on logs
_CONCENTRATION = 2.0  # of the LKJ prior of the correlations


def given_tables(population: Population) -> dict[int, Floats]:
    """The user's priors, by the position of each estimated median that has one."""
    tables = {}
    for k in np.flatnonzero(population.estimated):
        parameter = population.parameters[population.owner[k]]
        if parameter.prior is None:
            continue
        frozen, name = parameter.prior.frozen(), population.names[k]
        start = dict(parameter.levels).get(population.design.levels[k] or "", parameter.value)
        low, high = frozen.support()
        table = _quantiles(parameter) if low <= start <= high else None
        if table is None:
            raise ModelError(
                f"The prior of {name!r}, {parameter.prior}, excludes its start value {start:g}: it "
                f"covers {low:g} to {high:g}, with its median at {frozen.median():g}. Start inside "
                f"it with {call('with_values')}, or widen the prior. In scipy.stats, uniform(a, b) "
                "covers a to a + b."
            )
        tables[int(k)] = table
    return tables


def _quantiles(parameter: Parameter) -> Floats | None:
    """Of the prior, cut to the values that the scale allows. None if it has none there."""
    from scipy.special import ndtr

    assert parameter.prior is not None
    frozen, (low, high) = parameter.prior.frozen(), SCALES[parameter.scale]
    below, above = frozen.cdf(low), frozen.sf(high)
    tail, left = ndtr(-np.abs(SCORES)) * (1 - below - above), SCORES < 0
    # Next to a cut, a small tail is lost in rounding.
    known = tail > 1e-11 * np.where(left, below, above)
    values = np.full(len(SCORES), np.nan)
    with np.errstate(all="ignore"):
        values[known & left] = frozen.ppf(below + tail[known & left])
        values[known & ~left] = frozen.isf(above + tail[known & ~left])
        values = to_free(values, parameter.scale)
    return _extended(values) if np.isfinite(values[np.abs(SCORES) < 3]).all() else None


def _extended(values: Floats) -> Floats:
    """With straight lines in place of the ends that could not be computed."""
    missing, middle = np.flatnonzero(~np.isfinite(values)), len(values) // 2
    first = missing[missing < middle].max(initial=-1) + 1
    last = missing[missing > middle].min(initial=len(values)) - 1
    k, values = np.arange(len(values)), values.copy()
    values[:first] = values[first] + (k[:first] - first) * (values[first + 1] - values[first])
    values[last:] = values[last] + (k[last:] - last) * (values[last] - values[last - 1])
    return values


def default_normals(population: Population, medians: Floats, sizes: Floats) -> Floats:
    """The mean and SD of the default prior of each median, and then of each log spread.

    `sizes` has, for each column of phi on the linear scale, its size in the data's own units.
    """
    linear = population.linear
    widths = np.where(linear, _LINEAR_SD * sizes, MEDIAN_SD)[population.owner]
    linear, sizes = linear[: population.n_varying], sizes[: population.n_varying]
    spreads = np.log(_SPREAD * np.where(linear, sizes, 1))
    spread_widths = np.where(linear, _LINEAR_SPREAD_SD, _SPREAD_SD)
    return np.column_stack([np.append(medians, spreads), np.append(widths, spread_widths)])


def all_tables(population: Population, given: dict[int, Floats], normals: Floats) -> Floats:
    """As a Hierarchy holds them."""
    tables, count = normals[:, :1] + normals[:, 1:] * SCORES, len(population.medians)
    for k, table in given.items():
        tables[k] = table
    density = map(_extended, population.family.density_tables(tables[count:]))
    return np.vstack([tables[:count][population.estimated], tables[count:], *density])


def correlation_powers(population: Population) -> Floats:
    """What makes each block's correlations LKJ, in the coordinates of a Hierarchy."""
    return population.correlated.sum(axis=1) + 2 * _CONCENTRATION - 1


def describe(population: Population, normals: Floats) -> dict[str, str]:
    """Each prior as scipy.stats would spell it."""

    def normal(moments: Floats, scale: str) -> str:
        mean, sd = moments
        if scale == "log":
            return f"lognorm({sd:g}, scale={to_natural(mean, scale):.4g})"
        return f"norm({mean:.4g}, {sd:.4g})" + " of the logit" * (scale == "logit")

    found = {}
    for k in np.flatnonzero(population.estimated):
        parameter = population.parameters[population.owner[k]]
        found[population.names[k]] = str(parameter.prior or normal(normals[k], parameter.scale))
    for name, moments in zip(population.varying, normals[len(population.names) :], strict=True):
        found[f"spread of {name}"] = normal(moments, "log")
    return found
