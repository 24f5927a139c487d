"""The tables of a Fit, from estimates on the unconstrained scale and a normal approximation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from popdyn.arrays import Floats
from popdyn.codegen.interpreter import evaluate
from popdyn.population import Population
from popdyn.population.scales import to_natural

Z95 = 1.959963984540054
NO_INFORMATION = 1e-11  # an eigenvalue, with the information scaled to a unit diagonal
FLAT_LENGTH = 30.0  # in typical changes, for a direction in which the data say nothing
_DRAWS = 256
_DRAWS_FOR_QUANTILES = 4000
_NUDGE = 1e-4
_WIDEST_LOG_ERROR = 4.0  # an interval that spans a million-fold says nothing
_COLUMNS = "estimate", "se", "rse_percent", "lower", "upper"


@dataclass(frozen=True)
class Uncertainty:
    """Of the whole vector (medians, then U row by row), whose covariance is `root @ root.T`.

    Along the columns of `flat` the data say nothing, and whatever moves with them is undetermined.
    """

    root: Floats
    flat: Floats


class Quantity(NamedTuple):
    name: str
    kind: str  # a parameter's scale, or "derived", "var", "cov" or "corr"
    values: Floats  # for each whole vector; a parameter's are on its unconstrained scale


def quantities(population: Population, whole: Floats) -> list[Quantity]:
    """Each row of the table of estimates, for each row of `whole`."""
    count, size, names = len(population.medians), population.n_varying, population.varying
    medians, found = whole[:, :count], []
    columns = {p.name: column for column, p in enumerate(population.parameters)}
    owners = population.owner.tolist()
    for p in population.model.parameters:
        if p.name not in columns:
            found.append(Quantity(p.name, "linear", np.full(len(whole), p.value)))
        own = [k for k, owner in enumerate(owners) if owner == columns.get(p.name)]
        found += [Quantity(population.names[k], p.scale, medians[:, k]) for k in own]
    if population.model.derived_quantities:
        found += _derived(population, medians)

    factor = np.ascontiguousarray(whole[:, count:].T).reshape(size, size, len(whole))
    omega = np.einsum("acn,bcn->abn", factor, factor)
    correlated = population.model.correlated
    pairs = [(a, b) for a, b in combinations(range(size), 2) if correlated(names[a], names[b])]
    found += [Quantity(f"var({name})", "var", omega[a, a]) for a, name in enumerate(names)]
    found += [Quantity(f"cov({names[a]},{names[b]})", "cov", omega[a, b]) for a, b in pairs]
    with np.errstate(all="ignore"):  # with a variance of zero there is no correlation
        for a, b in pairs:
            correlation = omega[a, b] / np.sqrt(omega[a, a] * omega[b, b])
            found.append(Quantity(f"corr({names[a]},{names[b]})", "corr", correlation.clip(-1, 1)))
    return found


def natural_values(population: Population, whole: Floats) -> pd.DataFrame:
    """A column for each row of the table of estimates, and a row for each row of `whole`."""
    return pd.DataFrame(natural_columns(population, whole))


def natural_columns(population: Population, whole: Floats) -> dict[str, Floats]:
    return {
        name: to_natural(values, kind) if kind in ("log", "logit") else values
        for name, kind, values in quantities(population, whole)
    }


def _derived(population: Population, medians: Floats) -> Iterator[Quantity]:
    """At the medians; once for each combination of the levels that the quantity depends on."""
    values = {p.symbol: np.full(len(medians), p.value) for p in population.model.parameters}
    for each in population.model.derived_quantities:
        used = [k for k, p in enumerate(population.parameters) if each.expr.has(p.symbol)]
        by_level = any(population.parameters[column].by for column in used)
        index = population.index[:, used]
        for combination in np.unique(index, axis=0) if by_level else index[:1]:
            levels = {}
            for column, k in zip(used, combination, strict=True):
                parameter = population.parameters[column]
                values[parameter.symbol] = to_natural(medians[:, k], parameter.scale)
                if parameter.by:
                    levels[parameter.by] = population.names[k][len(parameter.name) + 1 : -1]
            name = f"{each.name}[{','.join(levels.values())}]" if levels else each.name
            yield Quantity(name, "derived", evaluate(each.expr, values) + np.zeros(len(medians)))


@cache
def _standard_draws(size: int, count: int) -> Floats:
    """Fixed normal draws whose mean and covariance are exact, so that linear errors are too."""
    half = np.random.default_rng(size).standard_normal((max(count // 2, 2 * size), size))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.concatenate([half, -half])


def _triangular(root: Floats, whole: Floats, size: int) -> Floats:
    """The one root of the same covariance whose draws owe nothing to units or to the search's path.

    U's entries come first, so that the order of the levels does not bear on them either.
    """
    factor = whole[len(whole) - size * size :].reshape(size, size)
    signs = np.ones(len(whole))
    signs[len(whole) - size * size :] = np.tile(np.copysign(1, factor.diagonal()), size)
    rows = np.flatnonzero(root.any(axis=1))[::-1]
    upper, found = np.linalg.qr(root[rows].T).R, np.zeros(root.shape)
    found[rows, : len(upper)] = upper.T * np.copysign(
        1, upper.diagonal() * signs[rows[: len(upper)]]
    )
    return found


def estimates_table(
    population: Population, whole: Floats, uncertainty: Uncertainty | None, n_cells: int
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the names that the data do not determine.

    Errors come from sampling the normal approximation, as in doi:10.1371/journal.pone.0124050.
    """
    nothing = np.zeros((len(whole), 0))
    root, flat = (uncertainty.root, uncertainty.flat) if uncertainty else (nothing, nothing)
    known, moves = root.shape[1], root.shape[1] + flat.shape[1]
    nudges = _NUDGE * np.concatenate([root.T, flat.T])
    count = _DRAWS_FOR_QUANTILES if population.model.derived_quantities else _DRAWS
    draws = _standard_draws(known, count) @ _triangular(root, whole, population.n_varying).T
    found = quantities(population, whole + np.concatenate([[0 * whole], nudges, -nudges, draws]))
    values = np.array([quantity.values for quantity in found]).reshape(len(found), -1)
    up, down = values[:, 1 : 1 + moves], values[:, 1 + moves : 1 + 2 * moves]
    drawn = values[:, 1 + 2 * moves :]
    with np.errstate(all="ignore"):
        slopes = ((up - down) / (2 * _NUDGE)) ** 2
        linear, free = np.sqrt([slopes[:, :known].sum(axis=1), slopes[:, known:].sum(axis=1)])
        numbers = np.array([values[:, 0], linear, free, drawn.std(axis=1)]).T.tolist()

    rows, undetermined = [], []
    for k, ((name, kind, _), (value, error, flatness, se)) in enumerate(
        zip(found, numbers, strict=True)
    ):
        on_logs = kind in ("log", "logit")
        estimate = _natural(value, kind) if on_logs else value
        row = [estimate, math.nan, math.nan, math.nan, math.nan]
        if flatness > error + 1e-6 * abs(value) or (on_logs and error > _WIDEST_LOG_ERROR):
            undetermined.append(name)
        elif error > 1e-9 * (kind == "corr"):  # else it is fixed, or on a boundary
            if on_logs:
                se = error * estimate * (1 - estimate * (kind == "logit"))
            if kind == "derived":
                ends = tuple(np.nanquantile(drawn[k], [0.025, 0.975]))
            else:
                ends = _interval(kind, value, se if kind == "cov" else error, n_cells)
            row[1:] = se, 100 * se / abs(estimate) if estimate else math.inf, *ends
        rows.append(row)
    index = _labels(tuple(quantity.name for quantity in found))
    table = np.array(rows).reshape(-1, len(_COLUMNS))
    return pd.DataFrame(table, index, _labels(_COLUMNS), copy=False), undetermined


def _natural(value: float, scale: str) -> float:
    return math.exp(value) if scale == "log" and value < 700 else float(to_natural(value, scale))


def _interval(kind: str, value: float, error: float, n_cells: int) -> tuple[float, float]:
    """95%, on the scale where the estimate is nearest to normal."""
    if kind == "var":
        return _variance_interval(value, error, n_cells)
    if kind == "corr":
        return _correlation_interval(value, error)
    ends = value - Z95 * error, value + Z95 * error
    return (_natural(ends[0], kind), _natural(ends[1], kind)) if kind in ("log", "logit") else ends


def _correlation_interval(value: float, error: float) -> tuple[float, float]:
    """By Fisher's z. That spans everything next to ±1, so no end lies beyond four errors."""
    lower, upper = -1.0, 1.0
    if abs(value) < 1:
        centre, half = math.atanh(value), Z95 * error / (1 - value**2)
        lower, upper = math.tanh(centre - half), math.tanh(centre + half)
    return max(lower, value - 4 * error), min(upper, value + 4 * error)


def _variance_interval(value: float, error: float, n_cells: int) -> tuple[float, float]:
    """What behaves as a chi-square is the variance plus the noise in each cell's estimate.

    The relative error of that sum is known, sqrt(2 / cells), which gives the size of the noise.
    One degree of freedom goes to the median, which is why the estimate itself is a little low.
    """
    total = max(error * math.sqrt(n_cells / 2), value)
    count = 2 * (total / error) ** 2
    freedom = max(count - 1, 1)
    step = 2 / (9 * freedom)  # the cube root of a chi-square is close to normal
    roots = [max(1 - step + side * math.sqrt(step), 0.1) for side in (Z95, -Z95)]
    lower, upper = (total * count / (freedom * root**3) - (total - value) for root in roots)
    return max(lower, 0), upper


@lru_cache(maxsize=64)
def _known_labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _labels(names: tuple[str, ...]) -> pd.Index:
    """Making an index of text takes longer than all the arithmetic of a table."""
    return _known_labels(names).view()


def individuals_table(
    population: Population, ids: np.ndarray, phi: Floats, eta: Floats
) -> pd.DataFrame:
    natural, varying = population.natural(phi), population.varying
    derived = [each.name for each in population.model.derived_quantities]
    table = np.column_stack([*(natural[x] for x in varying), eta, *(natural[x] for x in derived)])
    columns = _labels((*varying, *(f"eta_{name}" for name in varying), *derived))
    return pd.DataFrame(table, pd.Index(ids, name="id"), columns, copy=False)


def shrinkage_table(population: Population, eta: Floats, variances: Floats) -> pd.Series:
    """1 - sd(η) / sqrt(Ω), over the given cells; NaN where the variance is zero.

    Ω is the variance about the median, so a median that a fixed value or a prior holds away from
    the cells counts in sd(η) too.
    """
    parameters = population.parameters[: population.n_varying]
    if len(eta) < 2:
        spread = np.full(len(parameters), np.nan)
    elif any(p.fixed or p.prior for p in parameters):
        spread = np.sqrt(np.sum(eta**2, axis=0) / [len(eta) - (not p.fixed) for p in parameters])
    else:
        spread = eta.std(axis=0, ddof=1)
    shrinkage = 1 - spread / np.sqrt(np.where(variances > 0, variances, np.nan))
    return pd.Series(shrinkage, _labels(tuple(population.varying)), name="shrinkage")
