"""Files and DataFrames in, a Dataset out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from popdyn.data import limits
from popdyn.data.dataset import Dataset
from popdyn.data.events import read_events
from popdyn.data.joining import join
from popdyn.data.labels import as_text
from popdyn.data.layouts import to_records
from popdyn.data.options import Options, listed
from popdyn.data.records import Records
from popdyn.data.replicates import check_replicates
from popdyn.data.table import Table
from popdyn.data.text_files import read_text_file
from popdyn.data.workbooks import read_workbook
from popdyn.errors import DataError, suggest

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Dataset

_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip", ".mat", ".h5", ".parquet", ".json")


def read_data(
    source: Source | Sequence[Source] | Mapping[Any, Source],
    id: str | Sequence[str] | None = None,
    time: str | None = None,
    value: str | None = None,
    *,
    layout: str | None = None,
    sheet: str | Sequence[str] | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    drop: str | Sequence[str] | None = None,
    frame_interval: float | None = None,
    time_unit: str | None = None,
    time_zero: str | float | None = None,
    clock: str | None = None,
    level_column: str | None = None,
) -> Dataset:
    """Read time courses from CSV, TSV, Excel or a DataFrame.

    Most files need no option. Where one is ambiguous, the error names the option that settles it.

    Args:
        source: A path or a DataFrame; or several, as a list or as a dict from level to path.
            A `Dataset` is returned as it is.
        id: The column of cell ids, or several columns that together name a cell.
        time: The column of times or frame numbers.
        value: The column of measurements, which is then called `value`.
        layout: `"long"` (a row an observation), `"wide"` (a column a cell) or `"rows"` (a row a
            cell, with times as headers).
        sheet: A workbook's sheet, a list of sheets, or `"*"` for all.
        header_row: The row of headers, counted from 1. With 0 there is none, and the columns
            are called `"1"`, `"2"`, ...
        separator: The character between entries, or `"tab"` or `"space"`.
        decimal: The decimal mark, `"."` or `","`.
        encoding: The encoding of a text file that is not UTF-8, such as `"cp1252"`.
        missing: Further entries that stand for a missing value, such as `-999`.
        drop: Columns to leave out.
        frame_interval: The time from one frame to the next. Time is the frame number times this.
        time_unit: `"ms"`, `"s"`, `"min"`, `"h"` or `"d"`. Times whose unit is known are converted
            to it, and others are labelled with it.
        time_zero: The moment that becomes time zero, written like the file's times, or `"first"`.
        clock: Whether `02:30` is hours and minutes (`"h:m"`) or minutes and seconds (`"m:s"`).
        level_column: The new column that tells several files or sheets apart. By default
            `"file"`, or `"sheet"` for the sheets of one workbook.

    Raises:
        DataError: If the input is damaged, ambiguous or too large.
    """
    if isinstance(source, Dataset):
        return source
    options = Options(
        id=listed(id),
        time=time,
        value=value,
        layout=layout,
        sheet=listed(sheet),
        header_row=header_row,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        missing=listed(missing),
        drop=listed(drop),
        frame_interval=frame_interval,
        time_unit=time_unit,
        time_zero=None if time_zero is None else str(time_zero),
        clock=clock,
        level_column=level_column,
    )
    data = read_events(_read_all(source, options)).to_dataset()
    notes = check_replicates(data, ids_were_named=bool(options.id))
    return replace(data, notes=(*data.notes, *notes)) if notes else data


def _read_all(source: Any, options: Options) -> Records:
    several = isinstance(source, Mapping | list | tuple)
    parts: dict[str, Records] = {}
    rows, undropped = 0, set(options.drop)
    for level, (name, one) in (_by_level(source) if several else {"": ("", source)}).items():
        tables = _tables(one, name, options)
        by_sheet = len(options.sheet) > 1 or options.sheet == ("*",)
        for sheet, table in tables.items():
            key = "/".join(filter(None, [level, sheet if by_sheet else ""]))
            if key in parts:
                raise DataError(f"Two tables would both be called {key!r}. Rename one.")
            undropped -= table.dropped
            parts[key] = to_records(table)
            rows += len(parts[key].times)
            limits.check(table.name, rows, limits.ROWS, "rows, with the tables before it")
    if undropped:
        unknown = min(undropped)
        raise DataError(
            f"{table.name} has no column {unknown!r} for drop=. {suggest(unknown, table.columns)}"
        )
    if list(parts) == [""]:
        return parts[""]
    return join(parts, options.level_column or ("file" if several else "sheet"))


def _by_level(sources: Any) -> dict[str, tuple[str, Any]]:
    """Each source with its name for messages. A list's levels are the files' names."""
    if not sources:
        raise DataError("No file was given. Check the folder and the pattern that list them.")
    ones = list(sources.values() if isinstance(sources, Mapping) else sources)
    paths = [Path(one) if isinstance(one, str | os.PathLike) else None for one in ones]
    files = [path for path in paths if path]
    # Trackers give every export the same name, in a folder of its own.
    by_name = len({path.stem for path in files}) == len(files)
    by_folder = len({path.absolute().parent.name for path in files}) == len(files)
    levels = [
        str(i) if path is None else path.stem if by_name else path.absolute().parent.name
        for i, path in enumerate(paths, 1)
    ]
    if isinstance(sources, Mapping):
        levels = [as_text(level) for level in sources]
    elif not by_name and not by_folder:
        levels = [
            f"{level}/{path.stem}" if path else level
            for level, path in zip(levels, paths, strict=True)
        ]
    if len(set(levels)) < len(levels) or "" in levels:
        raise DataError(
            f"The files need a name each, and have {levels}. List each file once, or name them: "
            "read_data({'control': path, 'treated': other_path})."
        )
    return {
        level: (f"table {level!r}" if path is None else path.name if by_name else str(path), one)
        for level, path, one in zip(levels, paths, ones, strict=True)
    }


def _tables(source: Any, name: str, options: Options) -> dict[str, Table]:
    """The tables of one source, by sheet."""
    if isinstance(source, Dataset):
        source = source.frame
    if isinstance(source, pd.DataFrame):
        return {"": Table.from_frame(source, name or "the table", options)}
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"Data cannot be read from a {type(source).__name__}. Give a path or a DataFrame, or "
            "a list or dict of them; make a dict of columns a DataFrame first."
        )
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises on an unknown user)
    name, suffix = name or path.name, path.suffix.lower()
    try:
        if not path.is_file():
            raise _not_a_file(path)
        limits.check(name, path.stat().st_size, limits.FILE_BYTES, "bytes")
        if suffix in _UNREAD:
            raise DataError(
                f"{name}: popdyn does not read {suffix} files. Save it as CSV or .xlsx."
            )
        if suffix in _WORKBOOKS:
            return read_workbook(path, name, options)
        if options.sheet:
            raise DataError(f"{name} is not a workbook, so it has no sheets. Leave out sheet=.")
        return {"": read_text_file(path, name, options)}
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def _not_a_file(path: Path) -> DataError:
    if path.is_dir():
        return DataError(f"{path} is a folder. Give a file in it, or a list of files.")
    if path.exists():
        return DataError(f"{path} is not an ordinary file. Save the table to a file first.")
    beside = sorted(other.name for other in path.parent.glob("*") if other.suffix == path.suffix)
    remedy = suggest(path.name, beside) if beside else "Check the path and the working folder."
    return DataError(f"{path} does not exist. {remedy}")
