"""The tables of a Fit, from estimates on the unconstrained scale and a normal approximation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from popdyn.codegen.interpreter import evaluate
from popdyn.residuals.observations import Floats
from popdyn.residuals.population import Population, to_natural

Z95 = 1.959963984540054
_DRAWS = 2000
_NUDGE = 1e-4
_WIDEST_LOG_ERROR = 4.0  # an interval that spans a million-fold says nothing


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
    for p in population.model.parameters:
        if p.name not in columns:
            found.append(Quantity(p.name, "linear", np.full(len(whole), p.value)))
        for k in np.flatnonzero(population.owner == columns.get(p.name, -1)):
            found.append(Quantity(population.names[k], p.scale, medians[:, k]))
    found += _derived(population, medians)

    factor = whole[:, count:].reshape(len(whole), size, size)
    omega = factor @ factor.transpose(0, 2, 1)
    correlated = population.correlated
    pairs = [(a, b) for a, b in combinations(range(size), 2) if correlated[a, b]]
    found += [Quantity(f"var({name})", "var", omega[:, a, a]) for a, name in enumerate(names)]
    found += [Quantity(f"cov({names[a]},{names[b]})", "cov", omega[:, a, b]) for a, b in pairs]
    with np.errstate(all="ignore"):  # with a variance of zero there is no correlation
        for a, b in pairs:
            correlation = omega[:, a, b] / np.sqrt(omega[:, a, a] * omega[:, b, b])
            found.append(Quantity(f"corr({names[a]},{names[b]})", "corr", correlation.clip(-1, 1)))
    return found


def natural_values(population: Population, whole: Floats) -> pd.DataFrame:
    """A column for each row of the table of estimates, and a row for each row of `whole`."""
    return pd.DataFrame(
        {
            name: to_natural(values, kind) if kind in ("log", "logit") else values
            for name, kind, values in quantities(population, whole)
        }
    )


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
def _standard_draws(size: int) -> Floats:
    """Fixed normal draws whose mean and covariance are exact, so that linear errors are too."""
    half = np.random.default_rng(size).standard_normal((max(_DRAWS // 2, 2 * size), size))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.concatenate([half, -half])


def estimates_table(
    population: Population, whole: Floats, uncertainty: Uncertainty | None, n_cells: int
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the names that the data do not determine.

    Errors come from sampling the normal approximation, as in doi:10.1371/journal.pone.0124050.
    """
    nothing = np.zeros((len(whole), 0))
    root, flat = (uncertainty.root, uncertainty.flat) if uncertainty else (nothing, nothing)
    nudges = _NUDGE * np.hstack([root, flat]).T
    draws = _standard_draws(root.shape[1]) @ root.T
    found = quantities(population, whole + np.vstack([0 * whole, nudges, -nudges, draws]))
    values = np.array([quantity.values for quantity in found]).reshape(len(found), -1)
    up, down, drawn = np.split(values[:, 1:], [len(nudges), 2 * len(nudges)], axis=1)
    with np.errstate(all="ignore"):
        slopes = ((up - down) / (2 * _NUDGE)) ** 2
        linear = np.sqrt(slopes[:, : root.shape[1]].sum(axis=1))
        free = np.sqrt(slopes[:, root.shape[1] :].sum(axis=1))
        sampled = drawn.std(axis=1)

    rows, undetermined = np.full((len(found), 5), np.nan), []
    for k, (name, kind, _) in enumerate(found):
        value, error = values[k, 0], linear[k]
        on_logs = kind in ("log", "logit")
        rows[k, 0] = to_natural(value, kind) if on_logs else value
        if free[k] > error + 1e-6 * abs(value) or (on_logs and error > _WIDEST_LOG_ERROR):
            undetermined.append(name)
        elif error > 1e-9 * (kind == "corr"):  # else it is fixed, or on a boundary
            rows[k, [1, 3, 4]] = _interval(kind, value, error, sampled[k], drawn[k], n_cells)
    with np.errstate(all="ignore"):
        rows[:, 2] = 100 * rows[:, 1] / np.abs(rows[:, 0])
    columns = ["estimate", "se", "rse_percent", "lower", "upper"]
    return pd.DataFrame(rows, index=[q.name for q in found], columns=columns), undetermined


def _interval(
    kind: str, value: float, error: float, sampled: float, drawn: Floats, n_cells: int
) -> tuple[float, float, float]:
    """The standard error and the 95% interval. `error` is by the delta method."""
    sides = np.array([-Z95, Z95])
    if kind == "derived":
        ends = np.nanquantile(drawn, [0.025, 0.975])
    elif kind == "var":
        # What behaves as a chi-square is the variance plus the noise in each cell's estimate.
        # Its relative error is known, sqrt(2 / cells), which gives the size of that noise.
        noise = max(error * np.sqrt(n_cells / 2) - value, 0)
        ends = np.maximum((value + noise) * np.exp(sides * error / (value + noise)) - noise, 0)
    elif kind == "corr":
        ends = np.tanh(np.arctanh(value) + sides * error / (1 - value**2))
    elif kind == "cov":
        ends = value + sides * sampled
    else:
        natural, ends = float(to_natural(value, kind)), to_natural(value + sides * error, kind)
        sampled = error * {"log": natural, "logit": natural * (1 - natural), "linear": 1}[kind]
    return sampled, ends[0], ends[1]


def individuals_table(
    population: Population, ids: np.ndarray, phi: Floats, eta: Floats
) -> pd.DataFrame:
    natural, varying = population.natural(phi), population.varying
    derived = [each.name for each in population.model.derived_quantities]
    table = np.column_stack([*map(natural.get, varying), eta, *map(natural.get, derived)])  # type: ignore[arg-type]
    columns = [*varying, *(f"eta_{name}" for name in varying), *derived]
    return pd.DataFrame(table, index=pd.Index(ids, name="id"), columns=columns)


def shrinkage_table(population: Population, eta: Floats, variances: Floats) -> pd.Series:
    """1 - sd(η) / sqrt(Ω), over the given cells; NaN where the variance is zero."""
    spread = eta.std(axis=0, ddof=1) if len(eta) > 1 else np.nan
    shrinkage = 1 - spread / np.sqrt(np.where(variances > 0, variances, np.nan))
    return pd.Series(shrinkage, index=population.varying, name="shrinkage")
