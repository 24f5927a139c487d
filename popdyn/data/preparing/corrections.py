"""Measurements less their background, and divided by their reference."""

from dataclasses import replace

import numpy as np
import pandas as pd

from popdyn.data.description import counted
from popdyn.data.headers import matching, split_unit
from popdyn.data.numbers import finite_numbers
from popdyn.data.options import Options, without_copy_number
from popdyn.data.preparing.added_rows import entry_of_each_cell
from popdyn.data.records import Records
from popdyn.errors import DataError, some, suggest


def regions_as_columns(records: Records, options: Options) -> Records:
    """A background or reference that was read as a cell becomes a column of the other cells."""
    for option, name in options.corrections:
        if _headers(records, name):
            continue
        found = matching(name, records.ids)
        if len(found) != 1 or len(records.ids) == 1:
            known = [*map(records.title, records.columns), *records.ids]
            raise DataError(
                f"{records.source} has no column {name!r} for {option}=, and no such cell beside "
                f"others. {suggest(name, known)}"
            )
        cell = records.ids.index(found[0])
        own = records.cells == cell
        values = _numbers(records, _measured(records, options, option, None))
        by_time = pd.Series(values[own]).groupby(records.times[own]).mean()
        records = records.take(np.flatnonzero(~own))
        records.columns[name] = by_time.reindex(records.times).to_numpy()
        records.cells = records.cells - (records.cells > cell)
        records.ids = [other for other in records.ids if other != found[0]]
    return records


def correct(records: Records, options: Options) -> Records:
    """Apply `background=`, then `reference=`, and leave out the columns that they name."""
    if not options.corrections:
        return records
    used = [h for _, name in options.corrections for h in _headers(records, name)]
    references = [h for names in options.reference.values() for h in _all(records, names)]
    for name, sources in options.background.items():
        targets = [_measured(records, options, "background", name)]
        if name is None:  # the reference is seen against the same background
            targets += references
        background = _mean(records, sources)
        for header in dict.fromkeys(targets):
            done = f"{_named(records, sources)} was subtracted from {records.title(header)!r}"
            with np.errstate(over="ignore"):
                values = _numbers(records, header) - background
            _put(records, header, values, done, "the background is missing")
    for name, sources in options.reference.items():
        header, reference = _measured(records, options, "reference", name), _mean(records, sources)
        with np.errstate(over="ignore"):
            values = _numbers(records, header) / np.where(reference > 0, reference, np.nan)
        title = records.title(header)
        done = f"{_named(records, sources)} is the reference that {title!r} was divided by"
        _put(records, header, values, done, "the reference is missing, zero or negative")
        records.aliases[title] = header
        records.titles[header] = f"{split_unit(title)[0]} / {split_unit(sources[0])[0]}"
    return replace(records, columns={h: c for h, c in records.columns.items() if h not in used})


def _headers(records: Records, name: str) -> list[str]:
    """The columns that a name means: several, where the file repeats their header."""
    titles = {header: records.title(header) for header in records.columns}
    found = matching(name, [*titles, *titles.values(), *map(without_copy_number, titles)])
    return [h for h in titles if {h, titles[h], without_copy_number(h)} & set(found)]


def _all(records: Records, names: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(header for name in names for header in _headers(records, name)))


def _numbers(records: Records, header: str) -> np.ndarray:
    return finite_numbers(records.columns[header], records.title(header), records.places.describe)


def _mean(records: Records, names: tuple[str, ...]) -> np.ndarray:
    columns = {header: _numbers(records, header) for header in _all(records, names)}
    return pd.DataFrame(columns).mean(axis=1).to_numpy()


def _named(records: Records, names: tuple[str, ...]) -> str:
    headers = [repr(records.title(header)) for header in _all(records, names)]
    return headers[0] if len(headers) == 1 else f"The mean of {some(headers)}"


def _measured(records: Records, options: Options, option: str, name: str | None) -> str:
    """The column to correct: the one named, or `value`, or the only one that can be it."""
    if name is not None:
        if len(found := _headers(records, name)) == 1:
            return found[0]
        if name != "value":
            known = map(records.title, records.columns)
            raise DataError(
                f"{records.source}: {name!r} in {option}= is not one column. {suggest(name, known)}"
            )
    others = [header for header in records.columns if not options.names_correction(header)]
    if (value := records.aliases.get("value", "value")) in records.columns:
        numeric = [value] if not options.names_correction(records.title(value)) else []
    else:
        numeric = [header for header in others if records.columns[header].dtype != object]
    changing = [header for header in numeric if entry_of_each_cell(records, header) is None]
    if len(found := changing or numeric) != 1:
        raise DataError(
            f"{records.source}: {option}= needs one measured column, and there are "
            f"{some(map(repr, found)) or 'none besides it'}. Name it with value=, or give each "
            f"its own, as in {option}={{'gfp': 'gfp {option}'}}."
        )
    return found[0]


def _put(records: Records, header: str, values: np.ndarray, done: str, why_lost: str) -> None:
    lost = np.isnan(values) & ~pd.isna(records.columns[header])
    note = f"{done}."
    if lost.any():
        first = records.places.describe(int(lost.argmax()))
        if np.isnan(values).all():
            raise DataError(
                f"{first}: {why_lost} here and beside every other value of "
                f"{records.title(header)!r}. Check background= and reference=."
            )
        count = counted(int(lost.sum()), "value")
        note += f" {count} became missing because {why_lost}, first at {first}."
    records.columns[header] = finite_numbers(values, records.title(header), records.places.describe)
    records.notes.append(note)
