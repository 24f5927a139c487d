"""Rows of observations in the file's order: what every layout becomes before it is sorted."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from popdyn.data.dataset import Dataset
from popdyn.data.labels import in_natural_order
from popdyn.data.places import Places


@dataclass(kw_only=True)
class Records:
    source: str
    ids: list[str]
    cells: np.ndarray  # index into `ids`
    times: np.ndarray
    columns: dict[str, np.ndarray]
    places: Places
    titles: dict[str, str]
    notes: list[str]
    aliases: dict[str, str] = field(default_factory=dict)
    dose_column: str | None = None
    due: dict[str, np.ndarray] = field(default_factory=dict)

    def title(self, header: str) -> str:
        return self.titles.get(header, header)

    def take(self, rows: np.ndarray) -> "Records":
        return replace(
            self,
            cells=self.cells[rows],
            times=self.times[rows],
            columns={header: column[rows] for header, column in self.columns.items()},
            places=self.places.take(rows),
            due={header: mask[rows] for header, mask in self.due.items()},
        )

    def to_dataset(self) -> Dataset:
        cells, ids = in_natural_order(self.cells, self.ids)
        order = by_cell_and_time(cells, self.times)
        kept = {"id", "time", *self.columns}
        return Dataset(
            ids=ids,
            starts=np.concatenate([[0], np.cumsum(np.bincount(cells))]),
            times=self.times[order],
            columns={header: column[order] for header, column in self.columns.items()},
            places=self.places.take(order),
            source=self.source,
            titles={h: title for h, title in self.titles.items() if h != title and h in kept},
            aliases={name: header for name, header in self.aliases.items() if header in kept},
            notes=tuple(self.notes),
            dose_column=self.dose_column,
            due={header: mask[order] for header, mask in self.due.items()},
        )


def by_cell_and_time(cells: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The stable order of the rows."""
    rows = np.arange(len(cells))
    if ((cells[1:] > cells[:-1]) | ((cells[1:] == cells[:-1]) & (times[1:] >= times[:-1]))).all():
        return rows
    rank, distinct = pd.factorize(times, sort=True)
    key, shift = cells * len(distinct) + rank, len(rows).bit_length()
    if int(key.max()).bit_length() + shift > 63:
        return np.argsort(key, kind="stable")
    # Sorting numbers that end in their row is several times faster than a stable argsort.
    return np.sort(key << shift | rows) & ((1 << shift) - 1)
