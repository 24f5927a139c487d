"""Excel workbooks."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from popdyn.data import limits
from popdyn.data.header_rows import SEARCHED_ROWS, find_header
from popdyn.data.headers import plain
from popdyn.data.labels import as_text, objects
from popdyn.data.options import Options
from popdyn.data.table import Table, as_column
from popdyn.errors import DataError, some, suggest

Grid = list[list[Any]]
_PLAIN = {float, int, str, type(None)}


def read_workbook(path: Path, name: str, options: Options) -> dict[str, Table]:
    """The chosen sheets, by name."""
    grids = _load(path, name, options)
    if not grids:
        raise DataError(f"{name} is empty. Check that it is the right file.")
    notes = []
    if not options.sheet and len(grids) > 1:
        with_data = [sheet for sheet, grid in grids.items() if _looks_like_data(grid)]
        if len(with_data) != 1:
            raise DataError(
                f"{name} has several sheets: {some(map(repr, grids), 20)}. Choose with sheet=: "
                "a name, a list of names, or '*' for all."
            )
        others = some(repr(sheet) for sheet in grids if sheet not in with_data)
        notes = [f"Read sheet {with_data[0]!r}. Skipped, as no table of numbers: {others}."]
        grids = {with_data[0]: grids[with_data[0]]}
    return {
        sheet: _table(grid, f"{name}, sheet {sheet!r}", options, notes)
        for sheet, grid in grids.items()
    }


def _load(path: Path, name: str, options: Options) -> dict[str, Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check(name, unpacked, limits.UNPACKED_WORKBOOK_BYTES, "bytes when unpacked")
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # about styles and charts, which are not read
            with closing(openpyxl.load_workbook(file, read_only=True)) as book:
                sheets = _chosen([sheet.title for sheet in book.worksheets], name, options)
                grids, formulas = _entries(book, sheets, name)
            if formulas:
                with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                    _put_results(book, grids, formulas, name)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # a damaged file can fail anywhere in zipfile, XML or openpyxl
        raise DataError(
            f"{name} is damaged, protected by a password, or not an Excel workbook ({error}). "
            "Save it again as .xlsx or CSV."
        ) from error
    named = options.sheet not in ((), ("*",))
    return {sheet: grid for sheet, grid in grids.items() if named or any(grid)}


def _chosen(sheets: list[str], name: str, options: Options) -> list[str]:
    if options.sheet in ((), ("*",)):
        return sheets
    known = {plain(sheet): sheet for sheet in sheets} | {sheet: sheet for sheet in sheets}
    for wanted in options.sheet:
        if wanted not in known and plain(wanted) not in known:
            raise DataError(f"{name} has no sheet {wanted!r}. {suggest(wanted, sheets)}")
    return [known.get(wanted) or known[plain(wanted)] for wanted in options.sheet]


def _rows(sheet: Any, values_only: bool) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state a size that leaves data out
    return sheet.iter_rows(values_only=values_only)


def _entries(book: Any, sheets: list[str], name: str) -> tuple[dict[str, Grid], set[str]]:
    """Each sheet's rows, without trailing empty entries, and the sheets that hold formulas."""
    grids, formulas, seen = {}, set(), 0
    for sheet in sheets:
        grid: Grid = []
        width = height = 0
        for values in _rows(book[sheet], values_only=True):
            row = list(values)
            while row and row[-1] is None:
                row.pop()
            grid.append([value if type(value) in _PLAIN else _entry(value) for value in row])
            if row:
                width, height = max(width, len(row)), len(grid)
            seen += len(values)
            limits.check(name, len(grid), limits.SHEET_ROWS, "rows in a sheet")
            limits.check(name, max(seen, width * height), limits.WORKBOOK_ENTRIES, "entries")
            if any(isinstance(value, str) and value.startswith("=") for value in grid[-1]):
                formulas.add(sheet)
        grids[sheet] = grid[:height]
    return grids, formulas


def _put_results(book: Any, grids: dict[str, Grid], sheets: set[str], name: str) -> None:
    """Put in place of each formula the result that the spreadsheet saved with it."""
    for sheet in sorted(sheets):
        for row, cells in zip(grids[sheet], _rows(book[sheet], values_only=False), strict=False):
            for i, cell in enumerate(cells[: len(row)]):
                if row[i] is not None and cell.value is None and cell.data_type == "n":
                    raise DataError(
                        f"{name}, sheet {sheet!r}, cell {cell.coordinate} holds a formula that "
                        "has never been calculated. Open the file in a spreadsheet and save it."
                    )
                row[i] = _entry(cell.value)


def _entry(value: Any) -> Any:
    """Times as the text that a CSV file would hold, so that both are read alike."""
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, datetime.date | datetime.time | bool):
        return str(value)
    return value if type(value) in _PLAIN else "="  # a formula over a range


def _looks_like_data(grid: Grid) -> bool:
    """False for a sheet of notes or settings, where no two rows hold two numbers each."""
    digits = [
        sum(as_text(entry).lstrip("-")[:1].isdigit() for entry in row)
        for row in grid[:SEARCHED_ROWS]
    ]
    return sum(count >= 2 for count in digits) >= 2


def _table(grid: Grid, name: str, options: Options, notes: list[str]) -> Table:
    first_rows = grid[: (options.header_row or 0) + SEARCHED_ROWS]
    texts = [["" if entry is None else as_text(entry) for entry in row] for row in first_rows]
    header = find_header(texts, name, options)
    body = grid[header.body :]
    width = max(map(len, [header.names, *body]))
    columns = [
        as_column(objects([row[i] if i < len(row) else None for row in body])) for i in range(width)
    ]
    names = header.names + [""] * (width - len(header.names))
    table = Table.of(name, names, columns, np.arange(len(body)) + header.body + 1, options)
    table.units = header.units
    table.notes[:0] = notes + header.notes
    return table
