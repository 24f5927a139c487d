"""Labels that look like numbers: clones 1.1 and 1.10 are two clones."""

from collections import defaultdict

import numpy as np
import pandas as pd

from popdyn.data.headers import bare
from popdyn.data.labels import as_text, objects
from popdyn.data.numbers import equal_as_numbers, spelling
from popdyn.data.records import Records
from popdyn.data.table import Entries, Table


def keep_spellings(parts: list[tuple[Table, Records]]) -> None:
    """Give a column its text back if that tells cells apart which its numbers would not.

    A column that changes within a cell is a measurement, and stays numbers.
    """
    namesakes = defaultdict(list)
    for table, records in parts:
        for header, values in records.columns.items():
            labels = header != "value" and len(records.columns) > 1 and values.dtype != object
            if labels and isinstance(table.columns.get(header), Entries):
                namesakes[bare(header)].append((table, records, header))
    for columns in namesakes.values():
        if not all(_is_constant(records, header) for _, records, header in columns):
            continue
        spelled = [_spellings(table, header) for table, _, header in columns]
        if pair := equal_as_numbers({text for texts in spelled for text in texts if text}):
            for (table, records, header), texts in zip(columns, spelled, strict=True):
                rows = pd.Index(table.rows).get_indexer(records.places.row)
                written = texts[table.columns[header].codes[rows]]  # type: ignore[union-attr]
                written[np.isnan(records.columns[header])] = None
                records.columns[header] = written
            records.notes.append(
                f"{header!r} was kept as text, as it has both {pair[0]} and {pair[1]}."
            )


def _is_constant(records: Records, header: str) -> bool:
    """Whether each cell has one number in a column, wherever it has any."""
    values, cells = records.columns[header], records.cells
    if (missing := np.isnan(values)).any():
        values, cells = values[~missing], cells[~missing]
    one = np.zeros(len(records.ids), dtype=values.dtype)
    one[cells] = values
    return bool((one[cells] == values).all())


def _spellings(table: Table, header: str) -> np.ndarray:
    levels = table.columns[header].levels  # type: ignore[union-attr]
    decimal = table.decimal_for([level for level in levels if isinstance(level, str)]) or "."
    return objects(
        [spelling(e, decimal) if isinstance(e, str) else spelling(as_text(e), ".") for e in levels]
    )
