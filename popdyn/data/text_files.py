"""CSV and its kin. The first rows settle the form, and pandas's parser reads the rest."""

import csv
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from popdyn.data import limits
from popdyn.data.header_rows import SEARCHED_ROWS, Header, find_header, is_measure
from popdyn.data.headers import bare
from popdyn.data.labels import tidy
from popdyn.data.numbers import MISSING_NUMBER, is_number, proven_marks
from popdyn.data.options import Options
from popdyn.data.table import Column, Entries, Table, as_column, is_empty, tidy_levels
from popdyn.data.times import is_time
from popdyn.errors import DataError

# In a tie the earlier wins, as a comma is also a decimal mark.
_SEPARATORS = "\t;|,"
# Spellings of a missing value that are common enough to deserve the fast parser.
_IN_ANY_COLUMN = ["", ".", "NA", "NaN", "nan", "N/A", "n/a", "#N/A"]
_AMONG_NUMBERS = [*_IN_ANY_COLUMN, "-", "null", "NULL", "None", "#DIV/0!"]
_SAMPLED_ENTRIES = 5_000


def read_text_file(path: Path, name: str, options: Options) -> Table:
    encoding = options.encoding or "utf-8-sig"
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise DataError(f"encoding={encoding!r} is unknown. Try 'cp1252' or 'utf-16'.") from None
    try:
        with path.open(encoding=encoding) as file:
            return _read(file, name, options)
    except UnicodeError as error:
        raise DataError(
            f"{name} is not {options.encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or name "
            "its encoding: encoding='cp1252' for Excel's plain CSV on Windows, or "
            "encoding='utf-16' for its 'Unicode text'."
        ) from error


def _read(file: TextIO, name: str, options: Options) -> Table:
    line_count = _count_lines(file, name)
    lines = _first_lines(file, max(options.header_row or 0, 0) + SEARCHED_ROWS)
    separator = options.separator or _find_separator(lines)
    if separator != " ":
        widest = max((line.count(separator) for line in lines), default=0) + 1
        limits.check(name, widest, limits.COLUMNS, "columns")
    rows, line_ends = _split(lines, separator)
    if rows and lines[0].lower().startswith("sep="):  # Excel's hint, which is not a title
        rows[0] = []
    header = find_header(rows, name, options)
    width = max(map(len, [header.names, *rows[header.body :]]))
    limits.check_shape(name, line_count - header.body, width)

    body, ids = rows[header.body :], _id_positions(header.names, options)
    _check_values(name, line_count - header.body, header.names, options)
    entries = (entry for row in body for i, entry in enumerate(row) if i not in ids)
    sample = list(filter(is_number, islice(entries, _SAMPLED_ENTRIES)))
    marks = proven_marks(sample)
    decimal = options.decimal or (marks.pop() if len(marks) == 1 else None)
    types: dict[int, Any] = {}
    mark = decimal or ("," if separator == ";" else ".")
    if decimal is None and separator == ";" and any("." in number for number in sample):
        types = dict.fromkeys(range(width), object)  # 1.234 may be a thousand: later rows tell
    types |= {i: _type_of_ids([row[i] for row in body if len(row) > i]) for i in ids}
    missing = _missing_spellings(body[: max(2, _SAMPLED_ENTRIES // width)], width, set(types))

    def parse(types: dict[int, Any]) -> list[Column]:
        file.seek(0)
        for _ in range(line_ends[header.body - 1] if header.body else 0):
            file.readline()
        frame = _parse(file, name, header, width, separator, mark, types, missing)
        return [_column(series, types.get(i)) for i, series in frame.items()]

    try:
        columns = parse(types)
    except _CutShortError:
        columns = parse(dict.fromkeys(types, object))
    numbers = np.arange(len(is_empty(columns[0]))) + header.body + 1
    _refuse_overflow(columns, header, numbers, name)
    table = Table.of(name, header.names, columns[: len(header.names)], numbers, options)
    table.units, table.decimal = header.units, decimal
    table.customary_decimal = "," if separator == ";" else "."
    table.notes[:0] = header.notes + ["A comma in a number is its decimal mark."] * (mark == ",")
    return table


def _count_lines(file: TextIO, name: str) -> int:
    """One pass in little memory, so that a file past a limit is refused before it is parsed."""
    count = unfinished = 0
    while chunk := file.read(1 << 20):
        if "\0" in chunk:
            raise DataError(
                f"{name} holds zero bytes, so it is damaged or is not text in this encoding. "
                "Export it again as CSV or .xlsx; for 'Unicode text', pass encoding='utf-16'."
            )
        count += chunk.count("\n")
        first, last = chunk.find("\n"), chunk.rfind("\n")
        length = unfinished + (len(chunk) if first < 0 else first)
        unfinished = length if last < 0 else len(chunk) - last - 1
        limits.check(name, length, limits.LINE_CHARACTERS, "characters in one line")
        limits.check(name, count - SEARCHED_ROWS, limits.ROWS, "rows")
    return count + (unfinished > 0)


def _first_lines(file: TextIO, most: int) -> list[str]:
    file.seek(0)
    lines: list[str] = []
    size = 0
    while len(lines) < most and (size < 300_000 or len(lines) < 5):
        if not (line := file.readline()):
            break
        size += len(line)
        lines.append(line if lines else line.removeprefix("\ufeff"))
    return lines


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Rows of entries, and the line on which each ends, as a quoted entry may span lines."""
    source: Iterator[str] = iter(lines)
    if separator == " ":
        source = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append([tidy(entry) for entry in row])
            ends.append(reader.line_num)
    except csv.Error:
        pass  # an endless quotation; the parser of the whole file says where it starts
    return rows, ends


def _find_separator(lines: list[str]) -> str:
    """The separator that lays bare the most numbers."""
    if lines and (hint := re.match(r"sep=([,;|\t])", lines[0], re.IGNORECASE)):
        return hint[1]
    later = [line[:2000] for line in lines if line.strip()][-40:]

    def score(separator: str) -> tuple[int, int]:
        rows = [row for row in _split(later, separator)[0] if len(row) > 1]
        if 2 * len(rows) < len(later):
            return 0, 0
        return sum(is_measure(entry) for row in rows for entry in row), len(rows)

    scores = {separator: score(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    # Spaces also stand inside names, so they separate only where nothing else does.
    return " " if score(" ")[0] > 0 == scores[best][0] else best


def _id_positions(names: list[str], options: Options) -> set[int]:
    """The columns that may hold ids, which have to be kept as they are written."""
    found = {i for i, name in enumerate(names) if options.names_id(name)}
    if not options.id and {"track id", "position t"} <= set(map(bare, names)):
        return {i for i in found if bare(names[i]) != "id"}  # TrackMate's ID numbers the spots
    return found or ({0} if not any(map(options.names_time, names)) else set())


def _check_values(name: str, rows: int, headers: list[str], options: Options) -> None:
    """A wide table becomes a row for each value, so it meets the limit on rows that much sooner."""
    if rows * len(headers) <= limits.ROWS:
        return
    if not any(map(options.names_time, headers)):
        limits.check(name, rows * sum(map(is_time, headers)), limits.ROWS, "values")
    elif not any(map(options.names_id, headers)):
        what = "values (with no id= and no column of ids, each column is a cell)"
        limits.check(name, rows * (len(headers) - 1), limits.ROWS, what)


def _missing_spellings(rows: list[list[str]], width: int, as_written: set[int]) -> Any:
    """pandas's na_values, going by which columns start with numbers and no words."""
    numbers, words = set(), set()
    for row in rows:
        for i, entry in enumerate(row):
            if is_number(entry):
                numbers.add(i)
            elif entry.lower() not in MISSING_NUMBER:
                words.add(i)
    if not as_written:  # a column a cell, where a list for each would take most of the time
        return _IN_ANY_COLUMN if words else _AMONG_NUMBERS
    numeric, others = numbers - words, sorted(set(range(width)) - as_written)
    return {i: _AMONG_NUMBERS if i in numeric else _IN_ANY_COLUMN for i in others}


def _parse(
    file: TextIO,
    name: str,
    header: Header,
    width: int,
    separator: str,
    decimal: str,
    types: dict[int, Any],
    missing: Any,
) -> pd.DataFrame:
    try:
        frame = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal if decimal != separator else ".",
            header=None,
            names=range(width),
            dtype=types,
            keep_default_na=False,
            na_values=missing,
            skip_blank_lines=False,  # so that rows keep their numbers
            skipinitialspace=True,
            low_memory=False,  # or a column's type is decided anew in each chunk
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, OverflowError) as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise _overflow(name, int(found[1]) + header.body) from None
        if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise DataError(
                f"{name}, row {int(found[1]) + header.body + 1}: a quotation mark is opened and "
                "never closed. Close it or remove it."
            ) from None
        raise DataError(f"{name} cannot be read as a table ({error}). Export it again.") from None
    if not isinstance(frame.index, pd.RangeIndex):  # pandas's reading of too long a first row
        raise _overflow(name, header.body + 1)
    return frame


class _CutShortError(Exception):
    """An id did not fit the width that the first rows suggested."""


def _type_of_ids(sample: list[str]) -> Any:
    """Short ids are read as bytes of a fixed width, which spares a Python string for each row."""
    width = 8 * math.ceil((max(map(len, sample), default=0) + 4) / 8)
    return f"S{width}" if width <= 32 else object


def _column(series: pd.Series, kind: Any) -> Column:
    if not isinstance(kind, str) or series.empty:
        return as_column(series)
    entries = np.ascontiguousarray(series.to_numpy(), dtype=kind)
    if entries.view(np.uint8).reshape(len(entries), -1)[:, -1].any():
        raise _CutShortError
    first, *others = entries.view(np.uint64).reshape(len(entries), -1).T
    codes, distinct = pd.factorize(first)
    for word in others:
        more, words = pd.factorize(word)
        codes, distinct = pd.factorize(codes * len(words) + more)
    examples = np.empty(len(distinct), dtype=np.int64)
    examples[codes] = np.arange(len(codes))
    return Entries(codes, tidy_levels([entry.decode() for entry in entries[examples].tolist()]))


def _refuse_overflow(columns: list[Column], header: Header, rows: np.ndarray, name: str) -> None:
    for column in columns[len(header.names) :]:
        if not (empty := is_empty(column)).all():
            raise _overflow(name, rows[empty.argmin()])


def _overflow(name: str, row: int) -> DataError:
    return DataError(
        f"{name}, row {row} has more entries than there are headers. Give every column a header, "
        'and put quotation marks around an entry that holds the separator, such as "1,5". '
        "If the file was split wrongly, pass separator= or header_row=."
    )
