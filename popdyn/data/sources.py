"""Files, folders, sheets and DataFrames, one or several, as one set of records."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from popdyn.data import limits
from popdyn.data.comments import skip_comments
from popdyn.data.dataset import Dataset
from popdyn.data.folders import hold_one_cell_each, list_folder, name_the_cell
from popdyn.data.joining import join
from popdyn.data.labels import as_text
from popdyn.data.options import Options
from popdyn.data.preparing import prepared_records
from popdyn.data.records import Records
from popdyn.data.spellings import keep_spellings
from popdyn.data.table import Table
from popdyn.data.text_files import read_text_file
from popdyn.data.unpacking import read_bytes, unpacked_name
from popdyn.data.workbooks import is_workbook, read_workbook
from popdyn.errors import DataError, some, suggest

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Dataset

_UNREAD = {".numbers", ".mat", ".h5", ".parquet", ".json", ".rdata", ".rds", ".tar", ".7z", ".zst"}


@dataclass
class _Group:
    """Tables that are told apart by one new column, or else are one cell each."""

    tables: dict[str, Table] = field(default_factory=dict)
    folders: dict[str, "_Group"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    level_column: str = "file"
    folder: Path | None = None
    one_cell_each: bool = False


def read_sources(source: Any, options: Options) -> Records:
    group = _gather(source, options, Counter())
    groups = [each for each in (group, *group.folders.values()) if each.tables]
    tables = [table for each in groups for table in each.tables.values()]
    if undropped := set(options.drop).difference(*(table.dropped for table in tables)):
        unknown, table = min(undropped), tables[-1]
        raise DataError(
            f"{table.name} has no column {unknown!r} for drop=. {suggest(unknown, table.columns)}"
        )
    for each in groups:
        _name_single_cells(each)
    records: dict[int, Records] = {}
    rows = 0
    for table in tables:
        records[id(table)] = prepared_records(table)
        rows += len(records[id(table)].times)
        limits.check(table.name, rows, limits.ROWS, "rows, with the tables before it")
    keep_spellings([(table, records[id(table)]) for table in tables])
    return _joined(group, records, options.level_column or group.level_column)


def _gather(source: Any, options: Options, sizes: Counter[str]) -> _Group:
    """Read every table of a source. `sizes` adds up their rows and entries."""
    group = _Group()
    if _is_folder(source):
        group.folder = _path(source)
        try:
            source, others = list_folder(group.folder)
        except OSError as error:
            raise _unreadable(group.folder, error) from error
        if others:
            group.notes.append(f"Skipped in {group.folder}, as no tables: {some(others, 20)}.")
    several = isinstance(source, Mapping | list | tuple)
    group.level_column = "file" if several else "sheet"
    by_sheet = len(options.sheet) > 1 or options.sheet == ("*",)
    for level, (name, one) in (_by_level(source) if several else {"": ("", source)}).items():
        if several and _is_folder(one):
            group.folders[level] = _gather(one, options, sizes)
            group.level_column = "folder"
            continue
        for sheet, table in read_tables(one, name, options).items():
            key = "/".join(filter(None, [level, sheet if by_sheet else ""]))
            if key in group.tables:
                raise DataError(f"Two tables would both be called {key!r}. Rename one.")
            skip_comments(table)
            group.tables[key] = table
            sizes.update(rows=len(table.rows), entries=len(table.rows) * len(table.columns))
            limits.check(table.name, sizes["rows"], limits.ROWS, "rows, with the tables before it")
            limits.check(table.name, sizes["entries"], limits.ENTRIES, "entries, in all tables")
    return group


def _name_single_cells(group: _Group) -> None:
    """Where each table is one cell, that cell is called after its file or sheet."""
    if hold_one_cell_each(list(group.tables.values()), in_folder=group.folder is not None):
        for key, table in group.tables.items():
            name_the_cell(table, key or unpacked_name(Path(table.name.split(", sheet")[0])).stem)
        group.one_cell_each = True
        group.notes.append("Each table was read as one cell, which has its file's or sheet's name.")


def _joined(group: _Group, records: dict[int, Records], level_column: str) -> Records:
    parts = {key: records[id(table)] for key, table in group.tables.items()}
    parts |= {key: _joined(folder, records, "file") for key, folder in group.folders.items()}
    if list(parts) == [""]:
        return replace(parts[""], notes=[*group.notes, *parts[""].notes])
    # What holds for all of a thousand files is said once.
    counts = Counter(note for part in parts.values() for note in set(part.notes))
    common = [note for note in next(iter(parts.values())).notes if counts[note] == len(parts) > 1]
    for part in parts.values():
        part.notes = [note for note in part.notes if note not in common]
    joined = join(parts, level_column)
    if group.one_cell_each and not group.folders:
        joined.ids = list(parts)
    if group.folder:
        joined.source = group.folder.absolute().name
    return replace(joined, notes=[*group.notes, *common, *joined.notes])


def _by_level(sources: Any) -> dict[str, tuple[str, Any]]:
    """Each source with its name for messages. A list's levels are the files' names."""
    if not sources:
        raise DataError("No file was given. Check the folder and the pattern that list them.")
    ones = list(sources.values() if isinstance(sources, Mapping) else sources)
    paths = [Path(one) if isinstance(one, str | os.PathLike) else None for one in ones]
    files = [path for path in paths if path]
    stems = {path: path.name if _is_folder(path) else unpacked_name(path).stem for path in files}
    # Trackers give every export the same name, in a folder of its own.
    by_name = len(set(stems.values())) == len(files)
    by_folder = len({path.absolute().parent.name for path in files}) == len(files)
    levels = [
        str(i) if path is None else stems[path] if by_name else path.absolute().parent.name
        for i, path in enumerate(paths, 1)
    ]
    if isinstance(sources, Mapping):
        levels = [as_text(level) for level in sources]
    elif not by_name and not by_folder:
        levels = [
            f"{level}/{stems[path]}" if path else level
            for level, path in zip(levels, paths, strict=True)
        ]
    if len(set(levels)) < len(levels) or "" in levels:
        raise DataError(
            f"The files need a name each, and have {some(map(repr, levels))}. List each file "
            "once, or name them: read_data({'control': path, 'treated': other_path})."
        )
    return {
        level: (f"table {level!r}" if path is None else path.name if by_name else str(path), one)
        for level, path, one in zip(levels, paths, ones, strict=True)
    }


def read_tables(source: Any, name: str, options: Options) -> dict[str, Table]:
    """The tables of one file or DataFrame, by sheet."""
    if isinstance(source, Dataset):
        source = source.frame
    if isinstance(source, pd.DataFrame):
        return {"": Table.from_frame(source, name or "the table", options)}
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"Data cannot be read from a {type(source).__name__}. Give a path or a DataFrame, or "
            "a list or dict of them; make a dict of columns a DataFrame first."
        )
    path = _path(source)
    name, suffix = name or path.name, unpacked_name(path).suffix.lower()
    try:
        if not path.is_file():
            raise _not_a_file(path)
        if suffix in _UNREAD:
            raise DataError(
                f"{name}: popdyn does not read {suffix} files. Save it as CSV or .xlsx."
            )
        content = read_bytes(path, name)
    except OSError as error:
        raise _unreadable(path, error) from error
    # The content decides, as ImageJ and many instruments call their text files .xls.
    if is_workbook(content):
        return read_workbook(content, name, options)
    if options.sheet:
        raise DataError(f"{name} is not a workbook, so it has no sheets. Leave out sheet=.")
    return {"": read_text_file(content, name, options)}


def _path(source: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises on an unknown user)


def _is_folder(source: Any) -> bool:
    named = isinstance(source, str | os.PathLike) and source != ""
    return named and os.path.isdir(_path(source))  # noqa: PTH112 (Path's own raises on a long name)


def _unreadable(path: Path, error: OSError) -> DataError:
    return DataError(f"{path} cannot be read: {error.strerror}. Check the path.")


def _not_a_file(path: Path) -> DataError:
    if path.is_dir():
        return DataError(f"{path} is a folder, where one file is needed. Give a file in it.")
    if path.exists():
        return DataError(f"{path} is not an ordinary file. Save the table to a file first.")
    beside = sorted(other.name for other in path.parent.glob("*") if other.suffix == path.suffix)
    remedy = suggest(path.name, beside) if beside else "Check the path and the working folder."
    return DataError(f"{path} does not exist. {remedy}")
