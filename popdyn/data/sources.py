"""Files, sheets and DataFrames, one or several, as one set of records."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from popdyn.data import limits
from popdyn.data.dataset import Dataset
from popdyn.data.joining import join
from popdyn.data.labels import as_text
from popdyn.data.layouts import to_records
from popdyn.data.options import Options
from popdyn.data.records import Records
from popdyn.data.table import Table
from popdyn.data.text_files import read_text_file
from popdyn.data.workbooks import read_workbook
from popdyn.errors import DataError, suggest

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Dataset

_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip", ".mat", ".h5", ".parquet", ".json")


def read_sources(source: Any, options: Options) -> Records:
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
