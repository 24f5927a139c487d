"""Every reported quantity at every draw, with the means and CVs between cells."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from popdyn.arrays import Floats
from popdyn.inference.tables import quantities
from popdyn.population.families import gamma_eta
from popdyn.population.population import Population
from popdyn.population.scales import to_natural
from popdyn.symbolic.parts import Derived

_NODES = {1: 20, 2: 10, 3: 6, 4: 4, 5: 3, 6: 3}  # along each of this many parameters; else 2
_POINTS_AT_ONCE = 100_000


def reported(population: Population, whole: Floats) -> dict[str, Floats]:
    """By name and on the natural scale, for each of the leading entries of `whole`."""
    flat, model = whole.reshape(-1, whole.shape[-1]), population.model
    found = {
        name: to_natural(values, kind) if kind in ("log", "logit") else values
        for name, kind, values in quantities(population, flat)
    }
    varying = [Derived(p.name, p.symbol) for p in population.parameters[: population.n_varying]]
    for each in (*varying, *model.derived_quantities):
        for name, values in _between_cells(population, flat, each).items():
            found.setdefault(name, values)
    return {name: values.reshape(whole.shape[:-1]) for name, values in found.items()}


def _between_cells(population: Population, whole: Floats, each: Derived) -> dict[str, Floats]:
    """The quantity's mean and CV, by Gauss-Hermite quadrature over the η that it depends on."""
    count, size = len(population.medians), population.n_varying
    used = [k for k in range(size) if each.expr.has(population.parameters[k].symbol)]
    if not used:
        return {}
    nodes, weights = hermegauss(_NODES.get(len(used), 2))
    grid = np.array(list(product(range(len(nodes)), repeat=len(used))))
    weights = (weights / weights.sum())[grid].prod(axis=1)
    # With no varying parameter, `quantities` takes each row as one cell's values.
    cell = replace(population, n_varying=0, model=population.model.copy(derived_quantities=(each,)))
    moved = (population.owner == np.array(used)[:, None]).astype(float)

    found: dict[str, list[Floats]] = {}
    for part in np.array_split(
        whole, min(-(-len(whole) * len(grid) // _POINTS_AT_ONCE), len(whole))
    ):
        factor = part[:, count:].reshape(-1, size, size)[:, used]
        if population.model.population == "gamma":
            along = gamma_eta(np.linalg.norm(factor, axis=2)[:, None], nodes[:, None])
            eta = along[:, grid, np.arange(len(used))]
        else:
            eta = nodes[grid] @ np.linalg.qr(factor.transpose(0, 2, 1), mode="r")
        medians = (part[:, None, :count] + eta @ moved).reshape(-1, count)
        for name, kind, values in quantities(cell, medians):
            if kind == "derived":
                with np.errstate(all="ignore"):
                    values = values.reshape(len(part), -1)
                    mean = values @ weights
                    cv = np.sqrt((values - mean[:, None]) ** 2 @ weights) / np.abs(mean)
                found.setdefault(f"mean({name})", []).append(mean)
                found.setdefault(f"cv({name})", []).append(cv)
    return {name: np.concatenate(parts) for name, parts in found.items()}
