"""Where in the user's files each row of a table came from."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Places:
    """For each row: its file and row number and, in a wide table, its column."""

    files: tuple[str, ...]
    file: np.ndarray  # index into `files`
    row: np.ndarray
    columns: tuple[str, ...]
    column: np.ndarray  # index into `columns`, or -1 in a long table

    @classmethod
    def of_rows(cls, name: str, rows: np.ndarray) -> "Places":
        file, column = (np.broadcast_to(np.int32(code), len(rows)) for code in (0, -1))
        return cls((name,), file, rows, (), column)

    @classmethod
    def joined(cls, parts: list["Places"]) -> "Places":
        files: list[str] = []
        columns: list[str] = []
        file, column = [], []
        for part in parts:
            file.append(part.file + len(files))
            column.append(np.where(part.column < 0, -1, part.column + len(columns)))
            files += part.files
            columns += part.columns
        rows = np.concatenate([part.row for part in parts])
        return cls(tuple(files), np.concatenate(file), rows, tuple(columns), np.concatenate(column))

    def take(self, rows: np.ndarray) -> "Places":
        if len(self.files) == 1 and not self.columns:
            return self.of_rows(self.files[0], self.row[rows])
        return replace(self, file=self.file[rows], row=self.row[rows], column=self.column[rows])

    def describe(self, i: int) -> str:
        place = f"{self.files[self.file[i]]}, row {self.row[i]}"
        return place if self.column[i] < 0 else f"{place}, column {self.columns[self.column[i]]!r}"
