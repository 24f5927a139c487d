"""Work on rows in groups, such as the rows of each cell. A group is a code from 0."""

import numpy as np
import pandas as pd


def cell_of_each_row(starts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def combined(groups: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The groups that two columns of codes make together."""
    return pd.factorize(groups * (more.max() + 1) + more, size_hint=1024)[0]


def entry_of_each(groups: np.ndarray, column: np.ndarray) -> np.ndarray | None:
    """Each group's one entry, which may be missing; or None if a group has two."""
    entries = np.full(groups.max() + 1, None if column.dtype == object else np.nan)
    if (missing := pd.isna(column)).any():
        groups, column = groups[~missing], column[~missing]
    entries[groups] = column
    return entries if (entries[groups] == column).all() else None


def changes_in(groups: np.ndarray, column: np.ndarray) -> bool:
    uniform = column.dtype != object and (column == column[:1]).all()
    return not uniform and entry_of_each(groups, column) is None


def first_of_each(times: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each row, the earliest time of its cell."""
    return pd.Series(times).groupby(cells).transform("min").to_numpy()


def steps_in_cells(times: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each row's time less that of its cell's row above it in the file; NaN on the first."""
    steps = np.full(len(times), np.nan)
    if (cells[1:] >= cells[:-1]).all():
        np.copyto(steps[1:], np.diff(times), where=cells[1:] == cells[:-1])
    else:
        order = _stable_order(cells)
        steps[order] = steps_in_cells(times[order], cells[order])
    return steps


def by_cell_and_time(cells: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The stable order of the rows."""
    if ((cells[1:] > cells[:-1]) | ((cells[1:] == cells[:-1]) & (times[1:] >= times[:-1]))).all():
        return np.arange(len(cells))
    rank, distinct = pd.factorize(times, sort=True, size_hint=1024)
    return _stable_order(cells * len(distinct) + rank)


def _stable_order(keys: np.ndarray) -> np.ndarray:
    shift = len(keys).bit_length()
    if int(keys.max()).bit_length() + shift > 63:
        return np.argsort(keys, kind="stable")
    # Sorting numbers that end in their row is several times faster than a stable argsort.
    packed = np.left_shift(keys, shift, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    return packed & ((1 << shift) - 1)
