"""Files and DataFrames in, a Dataset out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from popdyn.data.dataset import Dataset
from popdyn.data.events import read_events
from popdyn.data.options import Options, listed
from popdyn.data.replicates import check_replicates
from popdyn.data.sources import Source, read_sources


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
    data = read_events(read_sources(source, options)).to_dataset()
    notes = check_replicates(data, ids_were_named=bool(options.id))
    return replace(data, notes=(*data.notes, *notes)) if notes else data
