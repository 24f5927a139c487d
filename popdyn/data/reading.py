"""Files and DataFrames in, a Dataset out."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from popdyn.data.dataset import Dataset
from popdyn.data.headers import bare, matching
from popdyn.data.labels import as_labels, as_text, in_natural_order
from popdyn.data.numbers import finite_numbers
from popdyn.data.places import Places
from popdyn.errors import DataError, suggest


def read_data(
    source: Any, id: str | None = None, time: str | None = None, value: str | None = None
) -> Dataset:
    """Read a long table."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, pd.DataFrame):
        name, frame, first = "the table", source, 0
    else:
        name, frame, first = Path(source).name, pd.read_csv(source), 2
    columns = {str(header).strip(): column.to_numpy() for header, column in frame.items()}

    def find(*names: str) -> str:
        for wanted in names:
            if found := matching(wanted, columns):
                return found[0]
        raise DataError(f"{name} has no column {names[0]!r}. {suggest(names[0], columns)}")

    titles = {"id": find(id) if id else find("id", "cell", "subject")}
    titles["time"] = find(time) if time else find("time", "t", "days")
    places = Places.of_rows(name, np.arange(len(frame)) + first)
    codes, distinct = pd.factorize(columns.pop(titles["id"]))
    codes, ids = in_natural_order(codes, [as_text(entry) for entry in distinct])
    times = finite_numbers(columns.pop(titles["time"]), titles["time"], places.describe)
    if value:
        titles["value"] = find(value)
        columns["value"] = columns.pop(titles["value"])
    order = np.lexsort((times, codes))
    return Dataset(
        ids=ids,
        starts=np.searchsorted(codes[order], np.arange(len(ids) + 1)),
        times=times[order],
        columns={
            h: (c if c.dtype.kind in "if" else as_labels(c))[order] for h, c in columns.items()
        },
        places=places.take(order),
        source=name,
        titles=titles,
        aliases={"value": h for h in columns if bare(h) == "dv"},
    )
