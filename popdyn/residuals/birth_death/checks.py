"""Ways in which data and a birth-death model can miss each other, as errors and warnings."""

import numpy as np

from popdyn.data import Dataset
from popdyn.errors import DataError, some
from popdyn.population import Population
from popdyn.residuals.birth_death.guesses import roughness
from popdyn.residuals.birth_death.kernels import traces
from popdyn.residuals.birth_death.kernels.traces import COUNT, Design
from popdyn.residuals.birth_death.process import Process
from popdyn.residuals.observations import Floats, Observations
from popdyn.residuals.seam import Evaluation
from popdyn.symbolic.model import Model

MAX_COUNT = 1e9
_CLEAR = 3.0  # standard errors
_OVERDISPERSED = 1.5
_OFFSET_REMEDY = (
    "Fit the background: give the ready model offset=True, or observe the species + an offset. "
    "Or subtract it from the data."
)


def check_counts(data: Dataset, observations: Observations, column: str) -> None:
    values = observations.value
    remedy = "For a signal, or counts with noise, leave counts=False."
    for at in np.flatnonzero((values < 0) | (values % 1 != 0) | (values > MAX_COUNT))[:1]:
        raise DataError(
            f"{data.where(observations.row[at])}: {column!r} is {values[at]:.10g}, but counts=True "
            f"needs whole numbers of molecules from 0 to {MAX_COUNT:,.0f}. {remedy}"
        )
    repeated = (np.diff(observations.time) == 0) & (np.diff(observations.cell) == 0)
    for at in np.flatnonzero(repeated & (np.diff(values) != 0))[:1] + 1:
        raise DataError(
            f"{data.where(observations.row[at])}: cell {data.ids[observations.cell[at]]!r} has two "
            f"counts at time {observations.time[at]:g}, but counts=True takes them as exact. "
            f"{remedy}"
        )


def check_not_negative(data: Dataset, observations: Observations) -> None:
    for at in np.flatnonzero(observations.value < 0)[:1]:
        raise DataError(
            f"{data.where(observations.row[at])}: the value {observations.value[at]:g} is "
            "negative, and likelihood='independent' takes each value as its own variance. "
            "Leave the likelihood at its default."
        )


def check_starts_at_zero(
    data: Dataset, observations: Observations, cells: Design, counts: bool
) -> None:
    """Refuse a plain background, which a model with no offset would take for a short delay."""
    for at in np.flatnonzero((cells.times == 0) & (cells.values != 0) & counts)[:1]:
        raise DataError(
            f"{data.where(observations.row[at])}: cell {data.ids[observations.cell[at]]!r} counts "
            f"{cells.values[at]:g} at time {observations.time[at]:g}, but the process starts with "
            "no molecules. Use counts=False, which allows for noise; for a background, add "
            "offset=True."
        )
    first = cells.values[cells.times == 0]
    if not len(first):
        return
    level, noise = first.mean(), roughness(cells) / np.sqrt(6)
    error = max(noise, first.std(), cells.floor) / np.sqrt(len(first))
    if abs(level) > max(5 * error, 0.01 * np.ptp(cells.values)):
        raise DataError(
            f"{data.source}: the signal is {level:.4g} on average at the model's start, where the "
            f"model has no molecules and no offset, so the delay would be wrong. {_OFFSET_REMEDY}"
        )


def background(
    population: Population, found: Evaluation, cells: Design, dispersion: float
) -> str | None:
    """From the score for an offset, the last column, after each other parameter has adjusted."""
    score, information = -found.gradient / 2, found.information
    own = slice(population.n_varying)
    taken = information[:, :, own] @ _inverse(information[:, own, own])
    score = (score - (taken @ score[:, own, None])[..., 0]).sum(axis=0)
    information = (information - taken @ information[:, own]).sum(axis=0)
    shared = np.flatnonzero([not (p.varying or p.fixed) for p in population.parameters])[:-1]
    taken = information[-1, shared] @ _inverse(information[np.ix_(shared, shared)])
    gain, left = score[-1] - taken @ score[shared], information[-1, -1]
    left -= taken @ information[shared, -1]
    clear = left > 0 and abs(gain) > _CLEAR * np.sqrt(left * max(dispersion, 1))
    if not (clear and abs(gain) > cells.floor * left):
        return None
    return (
        "The signal seems to start on a background level, which the model lacks, so do not trust "
        f"the delay or its number of steps. {_OFFSET_REMEDY}"
    )


def _inverse(information: Floats) -> Floats:
    """Of each matrix, leaving out the directions that the data do not determine."""
    if not information.size:
        return information
    size = np.sqrt(np.abs(np.einsum("...ii->...i", information))) + 1e-100
    sizes = size[..., None] * size[..., None, :]
    return np.linalg.pinv(information / sizes, 1e-10, hermitian=True) / sizes


def silent_cells(data: Dataset, cells: Design, offset: float) -> str | None:
    """Traces that stay flat while others rise, which a population can only take as extremes."""
    cell = np.repeat(np.arange(len(cells.units)), cells.units[:, COUNT])
    late = cells.times > cells.times.max() / 2
    sizes = np.bincount(cell[late], minlength=len(cells.units))
    sums = np.bincount(cell[late], cells.values[late] - offset, len(cells.units))
    judged, levels = sizes > 0, sums / np.maximum(sizes, 1)
    # A typical cell must hold so many molecules that none at all is no matter of chance.
    typical = np.quantile(levels[judged], 0.75) if judged.any() else 0.0
    silent = judged & (levels < 0.01 * typical)
    if typical < 30 * cells.floor or not silent.any():
        return None
    return (
        f"Cell {some(data.ids[silent])} stays at the baseline while others respond. Such a trace "
        "counts as data, and is explained by a very long delay or a very low rate, which inflates "
        "the spreads. To describe the responding cells alone, leave it out."
    )


def overdispersed(process: Process, dispersion: float, size: int) -> str | None:
    chance = 1 + 6 * np.sqrt(2 / size)
    if not process.observation.counts or dispersion < max(_OVERDISPERSED, chance):
        return None
    return (
        f"The counts vary {dispersion:.2g} times as much from step to step as counts=True allows, "
        "as bursts or noise would make them, so the intervals are too narrow and the death rate "
        "may be too high. Use counts=False, which estimates the size of the steps."
    )


def short_record(model: Model, process: Process, typical: Floats, cells: Design) -> str | None:
    death, duration = process.quantities[traces.DEATH], cells.times.max()
    free = [p.name for p in model.parameters if death.has(p.symbol) and not (p.fixed or p.prior)]
    if not free or typical[traces.DEATH] * duration > 0.5:
        return None
    return (
        f"The record, {duration:g} long, is too short to determine {free[0]}: at the death rate "
        f"{typical[traces.DEATH]:.2g}, most molecules outlive it. Give the measured dilution rate, "
        f"by with_priors({free[0]}=...), with_fixed({free[0]}=...) or death_column=."
    )


def coarse_grid(process: Process, typical: Floats, step: float | None) -> str | None:
    loop = typical[traces.SHAPE] * typical[traces.STEP_TIME] + typical[traces.LAG]
    if step is None or process.density is not None or loop > 2 * step:
        return None
    return (
        f"The feedback acts within {loop:.2g}, faster than steps of {step:.2g} can follow, so its "
        "lag and strength are unreliable. Sample more often, or fit a model without feedback."
    )
