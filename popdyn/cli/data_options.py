"""The data files of a command, and how to read them."""

import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

import popdyn
from popdyn.cli.waiting import working
from popdyn.errors import DataError

if TYPE_CHECKING:
    from popdyn.data import Dataset

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="CSV, TSV or Excel files. Each of several is a level of the column `file`; "
        "LEVEL=PATH names its level.",
        show_default=False,
    ),
]


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading the data")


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
        str | None, _option("--encoding", "NAME", "If not UTF-8: cp1252, utf-16, ...")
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
        str | None, _option("--time-zero", "TIME", "The moment that becomes time 0, or 'first'.")
    ] = None
    clock: Annotated[str | None, _option("--clock", "FORM", "Whether 02:30 is h:m or m:s.")] = None
    level_column: Annotated[
        str | None,
        _option("--level-column", "NAME", "The new column that tells files or sheets apart."),
    ] = None

    def read(self, files: list[str]) -> "Dataset":
        with working("Reading the data"):
            return popdyn.read_data(_source(files), **asdict(self))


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
