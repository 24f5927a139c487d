"""From an optimum to a Fit: uncertainty, tables and warnings."""

from typing import Any

import numpy as np
import pandas as pd

from popdyn.arrays import Floats
from popdyn.errors import some
from popdyn.inference.cells.noiseless import show_as_zero, zero_noise_warning
from popdyn.inference.centring import Centring
from popdyn.inference.checks.review import count_missing, review
from popdyn.inference.laplace.descent import SETTLED
from popdyn.inference.laplace.objective import Objective, Point
from popdyn.inference.laplace.optimum import Optimum, at_boundary
from popdyn.inference.tables import (
    FLAT_LENGTH,
    NO_INFORMATION,
    Z95,
    Uncertainty,
    estimates_table,
    individuals_table,
    natural_values,
    shrinkage_table,
)
from popdyn.residuals import Order, Residuals
from popdyn.residuals.seam import TOLERANCE
from popdyn.results.fit import Fit


def as_fit(
    residuals: Residuals,
    centring: Centring,
    objective: Objective,
    optimum: Optimum,
    rivals: list[Point],
    settings: dict[str, Any],
    record: dict[str, Any],
) -> Fit:
    """`rivals` are the other optima that were found, which may be this one again.

    The objective and its points are in the centred parameters, and the Fit in those of `residuals`.
    """
    point, population, unit = optimum.point, residuals.population, objective.residuals.unit_of_cell
    centred = objective.coordinates.whole(point.x)
    whole = centring.whole(centred)
    medians, factor = objective.coordinates.split(whole)
    omega, eta = factor @ factor.T, (point.z @ factor.T)[unit]
    phi, seen = population.phi(medians, eta), residuals.observations.counts > 0
    if uncertainty := _uncertainty(objective, optimum, settings["errors"] == "sandwich"):
        root, flat = (centring.changes(centred, x) for x in (uncertainty.root, uncertainty.flat))
        uncertainty = Uncertainty(root, flat)
    estimates, undetermined = estimates_table(population, whole, uncertainty, int(seen.sum()))
    vanished = _vanished_noise(objective, point, undetermined)
    undetermined = [name for name in undetermined if name not in vanished]
    held = population.estimated & ~objective.coordinates.free[: len(point.medians)]
    if zero := [population.names[k] for k in np.flatnonzero(held)]:
        record = record | {"noiseless": True}
        show_as_zero(estimates, zero)
    arrays = {
        "phi": phi,
        "whole": whole,
        "z": point.z[unit],
        "conditional": centring.covariances(point.covariances[unit]),
    }
    if uncertainty is not None:
        arrays |= {"root": uncertainty.root, "flat": uncertainty.flat}
    return Fit(
        method="FOCE",
        settings=settings,
        model=population.model_at(medians, omega),
        data=residuals.data,
        estimates=estimates,
        individuals=individuals_table(population, residuals.data.ids, phi, eta),
        shrinkage=shrinkage_table(population, eta[seen], omega.diagonal()),
        loglik=-0.5 * point.value,
        n_parameters=len(point.x) + len(zero),
        n_observations=len(residuals.observations),
        converged=optimum.converged,
        warnings=[
            *_warnings(population.varying, factor, optimum, undetermined),
            *_second_optimum(centring, estimates, point, rivals),
            *([zero_noise_warning(zero)] if zero else review(residuals, phi)),
        ],
        record=_record(residuals, objective, optimum) | {"at_zero": vanished + zero} | record,
        arrays=arrays,
    )


def _uncertainty(objective: Objective, optimum: Optimum, sandwich: bool) -> Uncertainty | None:
    if optimum.curvature is None or not optimum.converged:
        return None
    point = optimum.point
    root, flat = optimum.curvature.roots(at_boundary(objective, point))
    if sandwich:
        scores = 0.5 * objective.scores(point) @ root
        values, vectors = np.linalg.eigh(scores.T @ scores)
        root = root @ vectors * np.sqrt(np.maximum(values, 0))
    to_whole = objective.coordinates.jacobian(point.x)
    return Uncertainty(to_whole @ root, np.hstack([to_whole @ flat, _trade_offs(objective, point)]))


def _vanished_noise(objective: Objective, point: Point, undetermined: list[str]) -> list[str]:
    """The noise terms that have no standard error because they are as good as zero."""
    population, coordinates, vanished = objective.residuals.population, objective.coordinates, []
    for k, name in enumerate(population.names):
        if name in undetermined and population.noise_terms[population.owner[k]]:
            medians = point.medians - 10 * (np.arange(len(point.medians)) == k)
            without = objective.at(coordinates.pack(medians, point.factor), point)
            if without.value < point.value + 0.01:
                vanished.append(name)
    return vanished


def _trade_offs(objective: Objective, point: Point) -> Floats:
    """Directions in which a median cell's observations do not change at all.

    Random effects can lend such a direction a little curvature, through the shape that their
    distribution is assumed to have. That is no ground for a standard error.
    """
    population, index = objective.residuals.population, objective.index
    seen = objective.residuals.evaluate(point.medians[index], objective.units, Order.FIRST)
    index, count = index[seen.status == 0], len(point.medians)
    pairs = (index[:, :, None] * count + index[:, None, :]).ravel()
    information = np.bincount(pairs, seen.information[seen.status == 0].ravel(), count**2)
    information = information.reshape(count, count)
    free = np.flatnonzero(population.estimated & (information.diagonal() > 0))
    scale = 1 / np.sqrt(information.diagonal()[free])
    values, vectors = np.linalg.eigh(information[np.ix_(free, free)] * np.outer(scale, scale))

    directions, size = [], population.n_varying
    typical, identity = objective.sizes(point), np.eye(len(objective.coordinates.held))
    for vector in vectors.T[values < NO_INFORMATION]:
        change = scale * vector * (np.abs(vector) > 1e-4)
        columns = population.owner[free]
        directions.append(change @ identity[free] / np.abs(change / typical[columns]).max())
        varying = np.unique(columns[(change != 0) & (columns < size)])
        if len(varying) > 1:  # then their spreads trade off too
            directions += [
                typical[a] * identity[count + a * size + b] for a in varying for b in range(a + 1)
            ]
    return FLAT_LENGTH * np.array(directions).reshape(-1, len(identity)).T


def _warnings(
    varying: list[str], factor: Floats, optimum: Optimum, undetermined: list[str]
) -> list[str]:
    warnings = []
    if not optimum.converged:
        warnings.append(
            f"The fit did not converge: {optimum.problem}. Its numbers are where the search "
            f"stopped, and have no errors. {optimum.remedy}"
        )
    if undetermined:
        warnings.append(
            f"These data do not determine {some(undetermined, 12)}: the likelihood is flat there, "
            "so the estimates are arbitrary and have no standard error. Fix one with with_fixed, "
            "or simplify the model; popdyn.identifiability shows which trade off. Check too that "
            "the start values are in the units of the data."
        )
    for k, name in enumerate(varying):
        rank = np.linalg.matrix_rank
        if factor[k, k] == 0 and factor[k].any() and rank(factor[: k + 1]) == rank(factor[:k]):
            sources = [varying[j] for j in range(k) if factor[j] @ factor[k]]
            how = (
                f"from {sources[0]}, a correlation of one"
                if len(sources) == 1
                else f"from a combination of {some(sources)}"
            )
            warnings.append(
                f"Ω is singular: between cells, {name} follows exactly {how}. These data cannot "
                "show more independent spreads. Let them vary independently with "
                f"with_blocks('diagonal'), or share one with with_spread({name}=None)."
            )
    return warnings


def _second_optimum(
    centring: Centring, estimates: pd.DataFrame, point: Point, rivals: list[Point]
) -> list[str]:
    """Intervals describe one optimum, and mislead if another outside them fits about as well."""
    population = centring.population
    names = list(population.names)
    for rival in sorted(rivals, key=lambda rival: rival.value):
        if (gap := rival.value - point.value) > Z95**2:
            break
        whole = centring.whole(np.append(rival.medians, rival.factor))
        theirs = natural_values(population, whole[None]).iloc[0][names]
        ours = estimates.loc[names]
        if len(outside := theirs[(theirs < ours["lower"]) | (theirs > ours["upper"])]):
            return [
                f"A second optimum fits about as well ({max(gap, 0):.1f} higher in -2LL), with "
                f"{some((f'{name} = {value:.3g}' for name, value in outside.items()), 6)}. The "
                "intervals describe the first alone, and are too narrow. Fix one of these "
                "parameters from another measurement with with_fixed."
            ]
    return []


def _record(residuals: Residuals, objective: Objective, optimum: Optimum) -> dict[str, Any]:
    point, model = optimum.point, residuals.model
    # Per standard error, so that no unit enters.
    along = point.gradient
    if optimum.curvature:
        along = along @ np.hstack(optimum.curvature.roots(np.zeros(len(along), dtype=bool)))
    gradient = float(np.abs(along).max(initial=0))
    verdict, count = "Converged in" if optimum.converged else "Stopped after", objective.evaluations
    return {
        "message": f"{verdict} {count} evaluations (largest gradient {gradient:.0e}).",
        "start": {p.name: p.value for p in model.parameters},
        "evaluations": count,
        "largest_gradient": gradient,
        "modes_changed": optimum.modes_changed,
        "tolerances": {"minus2ll": SETTLED, "solver": TOLERANCE},
        "missing": count_missing(objective.residuals),
    }
