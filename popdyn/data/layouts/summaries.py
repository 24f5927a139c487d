"""Series that stand among the cells and are none: summaries of them, backgrounds and clocks."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from popdyn.data.headers import is_background, is_summary, mentions_summary, plain, stem

# A summary is recognised on this many times, spread over the time course.
_TIMES = 24
# So many summaries may stand before or after cells whose names give no hint.
_AT_AN_EDGE = 4
_FAMILY = ("mother", "parent", "daughter")
_QUALIFIED = re.compile(r"(.*[0-9])[ _.(-]+[^\W0-9_]{3,}\)?")


def in_a_run(name: str, names: Collection[str]) -> bool:
    """Whether a name follows another in the alphabet, as T does S, and BG does BF."""
    return 0 < len(name) < 3 and name.isalpha() and name[:-1] + chr(ord(name[-1]) - 1) in names


def not_cells(names: list[str], series: np.ndarray) -> dict[str, str]:
    """What some series, a row each, are known to be instead of cells."""
    found = {name: "a summary" for name in names if is_summary(name)}
    found |= {name: "background" for name in names if is_background(name)}
    found = {name: what for name, what in found.items() if not in_a_run(name, names)}
    if len(found) == len(names):
        return {}
    rest = np.array([i for i, name in enumerate(names) if name not in found])
    times = np.unique(np.linspace(0, series.shape[1] - 1, _TIMES).astype(int))
    sample = series[:, times][rest]
    with np.errstate(all="ignore"):
        for suspects, cells in _trials([names[i] for i in rest]):
            matches = _statistics_matched(sample[suspects], sample[cells])
            found |= {names[rest[suspects[i]]]: f"the cells' {what}" for i, what in matches.items()}
    return found


def doubtful(names: list[str]) -> list[str]:
    """The names that are unlike those of the cells, if the cells' have a pattern."""
    stems = [stem(name) for name in names]
    counts = Counter(stems)
    numbered = sum(n for s, n in counts.items() if n >= (4 if s == "#" else 2) and "#" in s)
    wells = sum(len(s) == 2 and s[1] == "#" for s in stems)
    known, unique = set(names), [n for n, s in zip(names, stems, strict=True) if counts[s] == 1]
    summaries = [name for name in unique if mentions_summary(name) and not in_a_run(name, known)]
    odd = {*summaries} if 2 * len(summaries) <= len(names) else set()
    numbered = max(numbered, wells * (wells > 2))
    if 2 * numbered >= len(names):
        odd |= {name for name in unique if "#" not in stem(name) and plain(name) not in _FAMILY}
    # 'cell 1 norm' beside 'cell 1' is that cell again.
    return [n for n in names if n in odd or ((m := _QUALIFIED.fullmatch(n)) and m[1] in known)]


def follows_the_clock(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """For each series, whether it is the time in another unit, or counts the rows."""
    with np.errstate(all="ignore"):
        rise = series - series[:, :1]
        share = (times - times[0]) / (times[-1] - times[0])
        # A tenth of a step allows for rounding.
        error = np.abs(rise / rise[:, -1:] - share).max(axis=1)
        linear = (rise[:, -1] * (times[-1] - times[0]) > 0) & (error < min(0.1 / len(times), 0.005))
        return linear | (np.diff(series) == 1).all(axis=1)


def _trials(names: list[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Series that may be summaries, with the series that they would summarise."""
    stems, index = pd.Series([stem(name) for name in names]), np.arange(len(names))
    alike = stems.duplicated(keep=False).to_numpy()
    if alike.any() and not alike.all():
        yield index[~alike], index[alike]
        for shared in stems[alike].unique()[:_TIMES]:
            yield index[~alike], index[stems == shared]
    lettered = [in_a_run(name, names) for name in names]
    named_as_cells = alike | lettered | np.roll(lettered, -1)
    for count in range(1, min(_AT_AN_EDGE, len(names) - 2) + 1):
        for edge, cells in ((index[-count:], index[:-count]), (index[:count], index[count:])):
            if not named_as_cells[edge].any():
                yield edge, cells


def _statistics_matched(suspects: np.ndarray, cells: np.ndarray) -> dict[int, str]:
    """The suspects that equal a statistic of the cells at every time, to the digits written."""
    frame = pd.DataFrame(cells)
    sd, population_sd = frame.std().to_numpy(), frame.std(ddof=0).to_numpy()
    root_n = np.sqrt(frame.count().to_numpy())
    statistics = [("mean", frame.mean().to_numpy()), ("median", frame.median().to_numpy())]
    statistics += [("SD", sd), ("SD", population_sd)]
    statistics += [("standard error", sd / root_n), ("standard error", population_sd / root_n)]
    if len(cells) > 2:
        statistics += [("sum", frame.sum().to_numpy())]
    rounding = np.full(len(suspects), 1e-9)
    for digits in range(8, -1, -1):
        inexact = np.abs(suspects - suspects.round(digits)) > 1e-12
        rounding[~inexact.any(axis=1)] = 10.0**-digits
    tolerance = rounding[:, None] + 1e-5 * np.abs(suspects)
    # Where the cells differ by little more than the last digit, only an exact match tells.
    coarse = (np.isfinite(suspects) & (sd > 30 * tolerance)).sum(axis=1) < 3
    tolerance[coarse] = 1e-9
    # Shifted copies or multiples of one curve, as in a made-up table, match by chance.
    shifted, multiples = (
        not spread.std() > 0.01 * spread.abs().mean()
        for spread in (frame.std(), frame.std() / frame.mean())
    )
    enough = (np.isfinite(suspects) & (sd > 0)).sum(axis=1) >= 3
    matched: dict[int, str] = {}
    for what, statistic in reversed(statistics):
        agrees = enough & ~(np.abs(suspects - statistic) > tolerance).any(axis=1)
        if what != "mean":
            agrees &= ~coarse & (not shifted and not multiples)
        elif shifted or multiples:
            agrees &= ~coarse
        matched |= dict.fromkeys(np.flatnonzero(agrees).tolist(), what)
    return matched
