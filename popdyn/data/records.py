"""Rows of observations in the file's order: what every layout becomes before it is sorted."""

from dataclasses import dataclass, field, replace

import numpy as np

from popdyn.data.dataset import Dataset
from popdyn.data.groups import by_cell_and_time
from popdyn.data.labels import natural_order, objects
from popdyn.data.numbers import finite_numbers
from popdyn.data.places import Places
from popdyn.data.time_axis import with_ties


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
    # The cells and times that were last sorted, with their order.
    _sorted: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, data: Dataset) -> "Records":
        return cls(
            source=data.source,
            ids=data.ids.tolist(),
            cells=np.repeat(np.arange(len(data.ids)), np.diff(data.starts)),
            times=data.times,
            columns=dict(data.columns),
            places=data.places,
            titles=dict(data.titles),
            notes=list(data.notes),
            aliases=dict(data.aliases),
            dose_column=data.dose_column,
            due=dict(data.due),
        )

    @property
    def order(self) -> np.ndarray:
        """The rows by cell and time. The checks and the dataset share one sort."""
        cells, times, order = self._sorted or (None, None, None)
        if order is None or cells is not self.cells or times is not self.times:
            order = by_cell_and_time(self.cells, self.times)
            self._sorted = self.cells, self.times, order
        return order

    def numbers(self, header: str) -> np.ndarray:
        return finite_numbers(self.columns[header], self.title(header), self.places.describe)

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
        lengths, order = np.bincount(self.cells), self.order
        ends, times = np.cumsum(lengths), self.times[order]
        if (tied := with_ties(times, ends)) is not times:
            times = np.empty_like(tied)
            times[order] = tied
            return replace(self, times=times).to_dataset()
        ranked = natural_order(self.ids)
        starts = np.append(0, np.cumsum(lengths[ranked]))
        if (np.diff(ranked) < 0).any():
            moved = np.arange(len(order)) + np.repeat(ends[ranked] - starts[1:], lengths[ranked])
            order, times = order[moved], times[moved]
        kept = {"id", "time", *self.columns}
        return Dataset(
            ids=objects(self.ids)[ranked],
            starts=starts,
            times=times,
            columns={header: column[order] for header, column in self.columns.items()},
            places=self.places.take(order),
            source=self.source,
            titles={h: title for h, title in self.titles.items() if h != title and h in kept},
            aliases={name: header for name, header in self.aliases.items() if header in kept},
            notes=tuple(self.notes),
            dose_column=self.dose_column,
            due={header: mask[order] for header, mask in self.due.items()},
        )
