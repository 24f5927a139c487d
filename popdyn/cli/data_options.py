"""The data files of a command, and how to read them."""

import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

import typer

import popdyn
from popdyn.cli.parsing import options_under
from popdyn.cli.waiting import working
from popdyn.errors import DataError

if TYPE_CHECKING:
    from popdyn.data import Dataset

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="CSV, TSV or Excel files, compressed or not, or a folder of them. Each of several is "
        "a level of the column `file`; LEVEL=PATH names its level.",
        show_default=False,
    ),
]

_option = options_under("Reading the data")


@dataclass(kw_only=True)
class DataOptions:
    """The arguments of `read_data`, under their own names."""

    id: Annotated[
        list[str] | None,
        _option("--id", "COLUMN", "The cell ids. Repeat it if several columns name a cell."),
    ] = None
    time: Annotated[str | None, _option("--time", "COLUMN", "The times or frame numbers.")] = None
    value: Annotated[str | None, _option("--value", "COLUMN", "The measurements.")] = None
    layout: Annotated[
        str | None,
        _option("--layout", "KIND", "long, wide (a column a cell) or rows (a row a cell)."),
    ] = None
    sheet: Annotated[
        list[str] | None, _option("--sheet", "NAME", "A workbook's sheet, or '*'. Repeatable.")
    ] = None
    header_row: Annotated[
        int | None, _option("--header-row", "N", "The row of headers, from 1; 0 if there is none.")
    ] = None
    separator: Annotated[
        str | None, _option("--separator", "MARK", "Between entries: a character, tab or space.")
    ] = None
    decimal: Annotated[str | None, _option("--decimal", "MARK", "A point or a comma.")] = None
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "If not UTF-8, UTF-16 or cp1252.")
    ] = None
    missing: Annotated[
        list[str] | None, _option("--missing", "CODE", "Stands for a missing value. Repeatable.")
    ] = None
    drop: Annotated[
        list[str] | None, _option("--drop", "COLUMN", "Leave this column out. Repeatable.")
    ] = None
    frame_interval: Annotated[
        float | None, _option("--frame-interval", "TIME", "The time from one frame to the next.")
    ] = None
    time_unit: Annotated[
        str | None, _option("--time-unit", "UNIT", "Convert times to ms, s, min, h or d.")
    ] = None
    time_zero: Annotated[
        str | None,
        _option("--time-zero", "TIME", "The moment that becomes time 0; 'first'; or 'each'."),
    ] = None
    clock: Annotated[
        str | None,
        _option(
            "--clock",
            "FORM",
            "Whether 02:30 is h:m or m:s. For a clock that falls back: 24h, 12h, 1h or same-day.",
        ),
    ] = None
    level_column: Annotated[
        str | None,
        _option("--level-column", "NAME", "The new column that tells files or sheets apart."),
    ] = None
    date: Annotated[str | None, _option("--date", "COLUMN", "The day of each time.")] = None
    date_order: Annotated[
        str | None, _option("--date-order", "ORDER", "Of day, month and year: dmy, mdy or ymd.")
    ] = None
    comments: Annotated[
        bool | None, _option("--comments/--no-comments", "", "Rows that begin with # are comments.")
    ] = None
    check_cells: Annotated[
        bool,
        _option("--check-cells/--no-check-cells", "", "Ask where an id may not be one cell."),
    ] = True
    exclude: Annotated[
        list[str] | None,
        _option("--exclude", "ID", "A cell to leave out, or a file that lists some. Repeatable."),
    ] = None
    min_frames: Annotated[
        int | None, _option("--min-frames", "N", "Leave out cells with fewer frames than this.")
    ] = None
    inputs: Annotated[
        str | None, _option("--inputs", "PATH", "A table of times and inputs for the cells.")
    ] = None
    background: Annotated[
        list[str] | None,
        _option("--background", "COLUMN", "Subtract this column; or MEASURED=COLUMN. Repeatable."),
    ] = None
    reference: Annotated[
        list[str] | None,
        _option("--reference", "COLUMN", "Divide by this column; or MEASURED=COLUMN. Repeatable."),
    ] = None

    def read(self, files: list[str]) -> "Dataset":
        options = asdict(self)
        options |= {name: _by_column(name, options[name]) for name in ("background", "reference")}
        with working("Reading the data"):
            return popdyn.read_data(_source(files), **options)


def _by_column(option: str, entries: list[str] | None) -> list[str] | dict[str, list[str]] | None:
    if not entries or not any("=" in entry for entry in entries):
        return entries
    columns: dict[str, list[str]] = {}
    for entry in entries:
        measured, sign, column = entry.partition("=")
        if not sign:
            raise DataError(
                f"Write every --{option} as MEASURED=COLUMN, or none: {entry!r} is not."
            )
        columns.setdefault(measured, []).append(column)
    return columns


def _source(files: list[str]) -> str | list[str] | dict[str, str]:
    # A file may have = in its own name, as in glucose=2.csv.
    named = [each for each in files if "=" in each and not os.path.lexists(each)]
    if not named:
        return files[0] if len(files) == 1 else files
    levels = {level: path for level, _, path in (each.partition("=") for each in named)}
    if len(levels) < len(files):
        raise DataError(
            f"No file is called {named[0]!r}, so it is read as LEVEL=PATH. Check the path, or give "
            "every file a level of its own, as in control=a.csv treated=b.csv."
        )
    return levels
