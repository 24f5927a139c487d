"""The three layouts of a table (a row an observation, a column a cell, a row a cell) as records."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from popdyn.data import limits
from popdyn.data.headers import bare, first_meaning, is_time_or_frame, plain, split_unit
from popdyn.data.keys import cell_codes, find_ids, find_time, is_trackmate, read_ids, refuse_clashes
from popdyn.data.labels import objects
from popdyn.data.numbers import MISSING_NUMBER, finite_numbers
from popdyn.data.places import Places
from popdyn.data.records import Records
from popdyn.data.table import Entries, Table, is_empty
from popdyn.data.times import TimeReader, is_time
from popdyn.errors import DataError, some

# A column or a closing row under one of these names summarises the cells.
_SUMMARIES = {"mean", "average", "avg", "median", "total", "totals", "grand total", "sum"}
_SUMMARIES |= {"sd", "std", "stdev", "sem", "se", "err"}
# These head no cell: a table that has one is a long table whose ids were not recognised.
_NOT_CELLS = {"value", "dv", "label", "objectnumber", "object number", "object", "roi", "well"}
_NOT_CELLS |= {"position", "replicate", "sample", "name", "condition", "area", "amt", "evid"}
# ImageJ's Multi Measure writes Area1, Mean1, Area2, Mean2, ... or Mean(name).
_MEASURE = re.compile(
    r"(area|mean|stddev|min|max|median|intden|rawintden|x|y)([0-9]+|\(.+\))", re.IGNORECASE
)


def to_records(table: Table) -> Records:
    layout = table.options.layout
    time = None if layout == "rows" else find_time(table)
    ids = [] if layout == "wide" else find_ids(table)
    first = next(iter(table.columns))
    if layout is None and time is not None:
        layout = "long" if ids else "wide"
    elif layout is None and sum(map(is_time, table.columns)) >= 2:
        named = isinstance(table.columns[first], Entries) and table.values(first).dtype == object
        if ids or (named and not is_time(str(table.values(first)[0]))):
            layout = "rows"
    if layout == "rows":
        return _row_per_cell(table, ids or [first])
    if layout == "wide":
        return _column_per_cell(table, time or first)
    if time is None:
        raise DataError(
            f"{table.name} has no column of times under a usual header; its columns are "
            f"{some(map(repr, table.columns), 20)}. Name it with time=. If the headers themselves "
            "are the times, pass layout='rows'."
        )
    if not ids:
        raise _no_ids(table, "layout='long' needs one")
    if time in ids:
        raise DataError(f"{table.name}: {time!r} cannot be both id and time. Check id= and time=.")
    return _long(table, ids, time)


def _no_ids(table: Table, why: str) -> DataError:
    return DataError(
        f"{table.name} has no column of cell ids under a usual header, and {why}. Its columns are "
        f"{some(map(repr, table.columns), 20)}. Name the ids with id=, or, if each column is a "
        "cell, pass layout='wide' and leave out any other columns with drop=."
    )


def _long(table: Table, id_headers: list[str], time: str) -> Records:
    if is_trackmate(table) and bare(id_headers[-1]) == "track id":
        codes, names = cell_codes(table, id_headers[-1])
        untracked = np.array([name in ("", "None") for name in names])[codes]
        table.skip(untracked, "whose spot belongs to no track")
    _skip_footer(table, lambda text: not is_time(text))
    _drop_row_numbers(table, [*id_headers, time])
    cells, ids = read_ids(table, id_headers)
    reader = TimeReader(table, table.title(time), table.where)
    times = reader.read(table.values(time), cells)
    titles = {"id": "/".join(id_headers), "time": reader.title}

    # Where ids take several columns, each stays: a well or a dish is also a covariate.
    others = [h for h in table.columns if h != time and [h] != id_headers]
    value = _find_value(table, others)
    columns = {}
    for header in others:
        name = "value" if header == value else header
        if header != value and header in ("id", "time", "value"):
            name = f"{header} in file"
            table.notes.append(f"The file's own column {header!r} is called {name!r}.")
        if name in columns:
            raise DataError(f"{table.name}: two columns would both be {name!r}. Rename one.")
        columns[name] = table.values(header)
        titles[name] = table.title(header) if header in (name, value) else name
    if value is not None:
        columns["value"] = finite_numbers(columns["value"], value, table.where)
    return Records(
        source=table.name,
        ids=ids,
        cells=cells,
        times=times,
        columns=columns,
        places=Places.of_rows(table.name, table.rows),
        titles=titles,
        aliases={time: "time"} if reader.title != time and time not in columns else {},
        notes=table.notes,
    )


def _find_value(table: Table, headers: list[str]) -> str | None:
    if table.options.value is None:
        found = [header for header in headers if bare(header) == "value"]
        return "value" if "value" in found else found[0] if len(found) == 1 else None
    header = table.find(table.options.value, "value")
    if header not in headers:
        raise DataError(f"{table.name}: {header!r} is the id or the time. Check value=.")
    return header


def _skip_footer(table: Table, is_remark: Callable[[str], bool]) -> None:
    """Leave out closing rows that hold a summary, or a remark in the first column alone."""
    first, *others = table.columns.values()
    if not isinstance(first, Entries):
        return
    end, bare_rows = len(table.rows), None
    while end > 1 and isinstance(text := first.levels[first.codes[end - 1]], str):
        # An id with several rows is a cell, even if it is called SD.
        if not (plain(text).rstrip(":") in _SUMMARIES and first.equals(text).sum() == 1):
            if not others or not is_remark(text):
                break
            if bare_rows is None:
                bare_rows = np.logical_and.reduce([is_empty(column) for column in others])
            if not bare_rows[end - 1]:
                break
        end -= 1
    table.skip(np.arange(len(table.rows)) >= end, "of summaries or remarks below the data")


def _drop_row_numbers(table: Table, keys: list[str]) -> None:
    """pandas, R and ImageJ number the rows in a first column that has no header."""
    first = next(iter(table.columns))
    if first in table.unnamed and first not in keys and first != table.options.value:
        numbers = table.values(first)
        whole = numbers.dtype != object and (numbers == np.round(numbers)).all()
        if whole and len(np.unique(numbers)) == len(numbers):
            del table.columns[first]
            table.notes.append("The first column has no header and was taken for row numbers.")


def _column_per_cell(table: Table, time: str) -> Records:
    _skip_footer(table, lambda text: not is_time(text))
    _drop_row_numbers(table, [time])
    cells = _cell_columns(table, time)
    reader = TimeReader(table, table.title(time), table.where)
    times = reader.read(table.values(time), np.zeros(len(table.rows), dtype=int))
    if table.options.layout is None and len(cells) > 1:
        if stray := first_meaning(sorted(_NOT_CELLS), cells):
            raise _no_ids(table, f"{stray!r} does not look like a cell")
        if len(np.unique(times)) < len(times):
            raise _no_ids(table, f"times repeat in {time!r}")
    elif table.options.layout is None and 2 * len(np.unique(times)) <= len(times):
        raise _no_ids(table, f"times repeat in {time!r}")
    limits.check(table.name, len(times) * len(cells), limits.ROWS, "values")

    # A unit that all headers share belongs to the values, not to the ids.
    names, units = zip(*(split_unit(table.title(name)) for name in cells.values()), strict=True)
    unit = units[0] if len(set(units)) == 1 else ""
    ids = list(names if unit else cells.values())
    refuse_clashes(ids, table.name)
    values = np.concatenate([_numbers(table, header) for header in cells])
    column = np.repeat(np.arange(len(cells), dtype=np.int32), len(times))
    places = Places.of_rows(table.name, np.tile(table.rows, len(cells)))
    table.notes.append(f"Each column but {time!r} was read as one cell.")
    title = table.options.value or "value"
    return Records(
        source=table.name,
        ids=ids,
        cells=column.astype(np.int64),
        times=np.tile(times, len(cells)),
        columns={"value": values},
        places=replace(places, columns=tuple(cells), column=column),
        titles={"time": reader.title, "value": f"{title} ({unit})" if unit else title},
        aliases={header: "value" for header in cells if len(cells) == 1},
        notes=table.notes,
    )


def _cell_columns(table: Table, time: str) -> dict[str, str]:
    """The headers of the cells' columns, each with its cell's id."""
    headers = [header for header in table.columns if header != time]
    if unnamed := [header for header in headers if header in table.unnamed]:
        raise DataError(
            f"{table.name}: {unnamed[0]} has entries but no header. Head it with its cell's id, "
            f"or leave it out with drop=[{unnamed[0]!r}]."
        )
    if not headers:
        raise DataError(f"{table.name} has times and no other column. Check separator=.")
    cells = [h for h in headers if not is_time_or_frame(h) and plain(h) not in _SUMMARIES]
    if cells and len(cells) < len(headers):
        kept = set(cells)
        skipped = some(repr(header) for header in headers if header not in kept)
        table.notes.append(f"Skipped, as times or summaries and not cells: {skipped}.")
        headers = cells
    parts = [found for header in headers if (found := _MEASURE.fullmatch(header))]
    measures = list(dict.fromkeys(part[1] for part in parts))
    wanted = plain(table.options.value or "")
    if len(parts) == len(headers) and len(measures) > 1:
        if chosen := {p[0]: p[2].strip("()") for p in parts if plain(p[1]) == wanted}:
            return chosen
        raise DataError(
            f"{table.name} has several measurements of each cell: {some(measures, 20)}. "
            f"Choose one, as in value={measures[-1]!r}."
        )
    if table.options.layout is None and len(headers) > 1 and wanted in map(bare, headers):
        raise _no_ids(table, f"value={table.options.value!r} names one column of several")
    return {header: header for header in headers}


def _numbers(table: Table, header: str) -> np.ndarray:
    """A column that has to hold measurements, because of where it stands."""
    values = table.values(header)
    words = values.dtype == object and not any(is_time(v) for v in set(values) if v is not None)
    if words and table.options.layout is None and not is_time(header):
        raise _no_ids(table, f"{header!r} holds text, so it is not a cell")
    return finite_numbers(values, header, table.where)


def _row_per_cell(table: Table, id_headers: list[str]) -> Records:
    # Here an id alone is a cell whose values are all missing.
    _skip_footer(table, lambda text: not any(map(str.isalnum, text)) or len(text.split()) > 2)
    _drop_row_numbers(table, id_headers)
    headers = [h for h in table.columns if h not in id_headers and is_time(h)]
    if not headers:
        raise DataError(
            f"{table.name}: no header is a time, such as 30, '5 min' or 00:02:30, as a table with "
            f"a row a cell needs; its columns are {some(map(repr, table.columns))}. Check layout=."
        )
    limits.check_shape(
        table.name, len(table.rows) * len(headers), len(table.columns) - len(headers)
    )
    order, dated = list(table.columns), set(headers)
    between = order[order.index(headers[0]) : order.index(headers[-1])]
    between += [h for h in order if h in table.unnamed or h.lower() in MISSING_NUMBER]
    if odd := [h for h in between if h not in dated and h not in id_headers]:
        raise DataError(
            f"{table.name}: the header {odd[0]!r} stands among the times and is not one. "
            "Correct it, name and move the column to the front, or leave it out with drop=."
        )
    cells, ids = read_ids(table, id_headers)
    if len(ids) < len(cells):
        again = int(np.setdiff1d(np.arange(len(cells)), np.unique(cells, return_index=True)[1])[0])
        raise DataError(
            f"{table.where(again)}: cell {ids[cells[again]]!r} already has a row. Give each row "
            "its own id, or list the columns that together name a cell, as in id=['well', 'cell']."
        )
    reader = TimeReader(table, "time", lambda i: f"{table.name}, header {headers[i]!r}")
    times = reader.read(objects(headers), np.zeros(len(headers), dtype=int))
    columns = {"value": np.concatenate([_numbers(table, header) for header in headers])}
    titles = {"id": "/".join(id_headers), "time": reader.title}
    titles["value"] = table.options.value or "value"
    for header in order:
        if header not in dated and [header] != id_headers:
            name = f"{header} in file" if header in ("id", "time", "value") else header
            columns[name] = np.tile(table.values(header), len(headers))
    table.notes.append(
        f"Each row was read as one cell, and headers {headers[0]!r} to {headers[-1]!r} as times."
    )
    if covariates := list(columns)[1:]:
        table.notes.append(f"Not times, and so read as covariates: {some(map(repr, covariates))}.")
    places = Places.of_rows(table.name, np.tile(table.rows, len(headers)))
    column = np.repeat(np.arange(len(headers), dtype=np.int32), len(cells))
    return Records(
        source=table.name,
        ids=ids,
        cells=np.tile(cells, len(headers)),
        times=np.repeat(times, len(cells)),
        columns=columns,
        places=replace(places, columns=tuple(headers), column=column),
        titles=titles,
        notes=table.notes,
    )
