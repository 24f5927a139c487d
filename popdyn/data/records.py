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
        ordered = self.take(by_cell_and_time(cells, self.times))
        kept = {"id", "time", *self.columns}
        return Dataset(
            ids=ids,
            starts=np.concatenate([[0], np.cumsum(np.bincount(cells))]),
            times=ordered.times,
            columns=ordered.columns,
            places=ordered.places,
            source=self.source,
            titles={h: title for h, title in self.titles.items() if h != title and h in kept},
            aliases={name: header for name, header in self.aliases.items() if header in kept},
            notes=tuple(self.notes),
            dose_column=self.dose_column,
            due=ordered.due,
        )


def by_cell_and_time(cells: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The stable order of the rows. Most files have each cell's times in order already."""
    narrow = cells.astype(np.min_scalar_type(cells.max()))  # numpy sorts 16 bits by radix
    order = np.argsort(narrow, kind="stable")
    cell, time = narrow[order], times[order]
    if ((time[1:] >= time[:-1]) | (cell[1:] != cell[:-1])).all():
        return order
    rank, distinct = pd.factorize(times + 0.0, sort=True)
    return np.lexsort((rank.astype(np.min_scalar_type(len(distinct))), narrow))
