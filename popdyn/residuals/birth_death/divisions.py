"""Traces that halve when their cell divides, which a steady death rate cannot describe."""

import numpy as np

from popdyn.arrays import Integers
from popdyn.data import Dataset
from popdyn.errors import DataError, some
from popdyn.messages import Notice
from popdyn.residuals.birth_death.guesses import roughness
from popdyn.residuals.birth_death.kernels.layout import Traces
from popdyn.residuals.observations import Observations

_COMMON = 0.25  # of the traces; the delay is then several-fold off
_REMEDY = (
    "Measure a concentration, such as mean intensity, which division leaves alone; or end each "
    "trace before its first division, and fix the death rate at the molecule's own decay rate."
)


def check_divisions(data: Dataset, observations: Observations, cells: Traces) -> tuple[str, ...]:
    """Refuse data in which halvings are common, and return a warning if there are a few."""
    at = _halvings(observations, cells)
    if not len(at):
        return ()
    halved = np.unique(observations.cell[at])
    found = (
        f"Cell {some(data.ids[halved])} loses about half its signal between two frames, as at a "
        f"division (the first at time {observations.time[at[0] + 1]:g}). The model loses molecules "
        "one by one"
    )
    if len(halved) >= _COMMON * np.count_nonzero(observations.counts):
        raise DataError(f"{data.source}: {found}, so its delay would be far too long. {_REMEDY}")
    found += ", so its delay and rates may be too large."
    return (Notice("divisions", found, _REMEDY, data.ids[halved]),)


def _halvings(observations: Observations, cells: Traces) -> Integers:
    """The frames before a lasting fall, far steeper than noise and than the steps beside it."""
    cell, time, value = observations.cell, observations.time, observations.value
    level = value - np.median(value[time == time.min()])
    steps = np.where(np.diff(cell) == 0, np.diff(value), np.nan)
    gaps = np.diff(time)
    slopes = np.abs(steps) / np.where(gaps > 0, gaps, np.nan)
    rising = steps > 0
    rises = np.bincount(cell[1:][rising], steps[rising] ** 2, cell.max() + 1)
    rises = np.sqrt(rises / np.maximum(np.bincount(cell[1:][rising], minlength=len(rises)), 1))

    at = np.arange(1, len(steps) - 1)
    fall = -steps[at]
    about_half = (fall > 0.3 * level[at]) & (fall < 0.7 * level[at])
    sudden = slopes[at] > 3 * np.maximum(slopes[at - 1], slopes[at + 1])
    clear = (fall > 4 * rises[cell[at]]) & (fall > 8 * max(roughness(cells), 2 * cells.resolution))
    return at[about_half & sudden & clear]
