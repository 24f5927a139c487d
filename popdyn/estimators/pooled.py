"""A fit with no differences between cells, from several starts, to bring any estimator in range."""

import numpy as np

from popdyn.errors import ModelError
from popdyn.estimators.search import ROUGH_TOLERANCE, Search, heights, longest_steps, spread_points
from popdyn.residuals import Evaluation, Order, Residuals
from popdyn.residuals.observations import Floats, Integers

_MOST_UNITS = 16
_MOST_SCANNED = 8
_PRIOR_SD = 4.0  # on logs. It stops runaways, and prefers the nearer of two equivalent optima.
_MARGIN = 2.0  # by which another start must beat the user's
_LEAN = 0.3  # on logs


def evenly_spaced(units: Integers, most: int) -> Integers:
    return units if len(units) <= most else units[np.arange(most) * len(units) // most]


def pooled_medians(residuals: Residuals) -> Floats:
    """The model's medians, each column of phi moved as far as fits all cells best."""
    population = residuals.population
    bases = population.phi()[residuals.cell_of_unit]
    free = np.array([not p.fixed for p in population.parameters], dtype=bool)
    units = evenly_spaced(np.flatnonzero(residuals.unit_counts), _MOST_UNITS)
    guesses = [
        np.where(free, guess - bases[units].mean(axis=0), 0) for guess in residuals.guesses()
    ]
    informative = _check_start(residuals, bases, guesses)
    if not free.any():
        return population.medians

    def evaluate(offsets: Floats, _: Integers, order: Order, tolerance: float) -> Evaluation:
        phi = (offsets[:, None] + sampled).reshape(-1, bases.shape[1])
        seen = residuals.evaluate(phi, repeated[: len(phi)], order, tolerance)
        firsts = np.arange(0, len(phi), len(units))
        return Evaluation(*[np.add.reduceat(x, firsts) for x in seen])

    linear = np.array([p.scale == "linear" for p in population.parameters])
    prior_sd = np.where(linear, 1e4 * population.typical_change, _PRIOR_SD)
    offsets = np.array([np.zeros(len(free)), *guesses, *_other_starts(residuals, bases, ~linear)])
    search = Search(evaluate, np.diag(prior_sd * free), longest_steps(residuals))
    starts = offsets * free / prior_sd
    sampled, repeated = bases[units], np.tile(units, len(starts))
    with np.errstate(all="ignore"):  # a failed row holds anything, and has an infinite deviance
        ends = search.run(
            0 * offsets, starts, np.arange(len(starts)), Order.FIRST, 0.2, ROUGH_TOLERANCE, 40
        )
    best = int(np.argmin(heights(ends) - _MARGIN * (np.arange(len(starts)) == 0)))
    offset = ends.z[best] * prior_sd * free if np.isfinite(heights(ends)[best]) else 0 * prior_sd
    if np.isfinite(heights(ends)[best]):
        offset += _lean(offset, ends.information[best], free & ~linear)
    if not informative.all():
        _check_effects(residuals, bases, [offset, *offsets[1:]], informative)
    return population.medians + offset[population.owner]


def _lean(offset: Floats, information: Floats, movable: np.ndarray) -> Floats:
    """A step back toward the model's values, in the directions that the pooled fit hardly feels.

    Two rates that can swap often meet in a pooled fit. This lets them part on the user's side.
    """
    step, stiffness = np.zeros(len(offset)), information[np.ix_(movable, movable)]
    step[movable] = -np.linalg.solve(np.eye(len(stiffness)) + stiffness, offset[movable])
    return step * _LEAN / max(np.abs(step).max(), _LEAN)


def _other_starts(residuals: Residuals, bases: Floats, logarithmic: np.ndarray) -> list[Floats]:
    size = len(logarithmic)
    starts = list(1.5 * np.sqrt(size) * spread_points(size, 2) * logarithmic)
    starts += [1.5 * logarithmic, -1.5 * logarithmic]  # all rates faster, and all slower
    for switch in residuals.switch_times:
        for candidate in switch.candidates[
            evenly_spaced(np.arange(len(switch.candidates)), _MOST_SCANNED)
        ]:
            starts.append(
                (np.arange(size) == switch.column) * (candidate - bases[0, switch.column])
            )
    return starts


def _informative(seen: Evaluation) -> np.ndarray:
    """Which columns of phi change the likelihood of any unit."""
    return np.diagonal(seen.information, axis1=1, axis2=2)[seen.status == 0].any(axis=0)


def _check_start(residuals: Residuals, bases: Floats, guesses: list[Floats]) -> np.ndarray:
    units = np.arange(residuals.n_units)
    failed = None
    for offset in [np.zeros(bases.shape[1]), *guesses]:
        seen = residuals.evaluate(bases + offset, units, Order.FIRST, ROUGH_TOLERANCE)
        if not seen.status.any():
            return _informative(seen)
        failed = np.flatnonzero(seen.status)[0] if failed is None else failed
    assert failed is not None
    values = residuals.population.natural(bases[failed])
    listed = ", ".join(f"{p.name} = {values[p.name]:g}" for p in residuals.population.parameters)
    raise ModelError(
        f"Model {residuals.model.name!r} cannot be evaluated at its start values ({listed}). "
        + residuals.explain(bases[failed], int(failed))
    )


def _check_effects(
    residuals: Residuals, bases: Floats, offsets: list[Floats], informative: np.ndarray
) -> None:
    units = np.arange(residuals.n_units)
    for offset in offsets:
        seen = residuals.evaluate(bases + offset, units, Order.FIRST, ROUGH_TOLERANCE)
        informative = informative | _informative(seen)
        if informative.all():
            return
    for parameter, matters in zip(residuals.population.parameters, informative, strict=True):
        if not matters and (parameter.varying or not parameter.fixed):
            raise ModelError(
                f"Parameter {parameter.name!r} has no effect on these data: no observed value "
                "changes smoothly with it. Remove it, or share and fix it with with_spread and "
                "with_fixed. A time at which an observed expression jumps has no slope to fit by; "
                "let the jump take a short while."
            )
