"""A million simulated rows: the CPU time of `read_data` as a multiple of `pandas.read_csv`'s."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rows import Row, as_table, cpu_seconds
from popdyn.data import read_data

CELLS, FRAMES = 25_000, 40
TARGET = 3.0


def tables() -> Iterator[tuple[str, pd.DataFrame, dict]]:
    """Each case's name, table, and the arguments with which pandas writes and reads it."""
    rng = np.random.default_rng(1)
    cell, frame = np.divmod(np.arange(CELLS * FRAMES), FRAMES)
    values = rng.normal(3000, 300, len(cell)).round(2)
    clean = pd.DataFrame({"id": cell + 1, "time": 30.0 * frame, "value": values, "glucose": 1.0})
    named = clean.assign(
        id="cell_" + clean["id"].astype(str), strain=np.where(cell % 2, "wt", "ko")
    )
    gappy = clean.assign(value=clean["value"].mask(rng.random(len(cell)) < 0.02))
    yield "in order", clean, {}
    yield "shuffled", clean.sample(frac=1, random_state=1), {}
    yield "text ids, frame by frame", named.sort_values("time", kind="stable"), {}
    yield "decimal commas, missing values", gappy, {"sep": ";", "decimal": ","}
    moments = pd.Timestamp("2024-01-30") + pd.to_timedelta(30 * np.arange(FRAMES), "s")
    yield "clock times", clean.assign(time=moments.strftime("%H:%M:%S")[frame]), {}
    yield "dates", clean.assign(time=moments.strftime("%d/%m/%Y %H:%M:%S")[frame]), {}
    wide = pd.DataFrame(values.reshape(1000, -1)).add_prefix("cell ").rename_axis("time")
    yield "as a wide table", wide.reset_index(), {}


def measure() -> list[Row]:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.csv"
        for case, table, form in tables():
            table.to_csv(path, index=False, **form)
            jobs = partial(read_data, path), partial(pd.read_csv, path, **form)
            ours, theirs = np.min([[cpu_seconds(job) for job in jobs] for _ in range(3)], axis=0)
            results.append(
                Row(
                    case=f"read a million rows, {case}",
                    ours=f"{ours:.2f} s",
                    against="pandas.read_csv",
                    theirs=f"{theirs:.2f} s",
                    ratio=float(ours / theirs),
                    floor=TARGET,
                    cost=True,
                )
            )
    return results


if __name__ == "__main__":
    print(as_table(measure()))
