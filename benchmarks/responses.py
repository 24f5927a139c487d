"""The responses of 100,000 simulated Mig1 cells, against a fit of 10,000, in time and memory."""

import tracemalloc
from collections.abc import Callable
from functools import partial

import popdyn
from benchmarks.problems import simulated_mig1
from benchmarks.rows import Row, as_table, cpu_seconds

FIT = "a FOCE fit of 10,000 cells"


def peak_megabytes(job: Callable[[], object]) -> float:
    """Of Python's objects and numpy's arrays, which are all the memory that the kernels use."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure() -> list[Row]:
    fitting = partial(popdyn.FOCE().fit, popdyn.models.mig1(), simulated_mig1(10_000))
    fit = fitting()
    responding = partial(popdyn.response_statistics, fit, 100_000, seed=1)
    jobs = {
        "responses of 100,000 cells": (responding, 1.0),
        "predict for 10,000 cells, with NPDE": (partial(popdyn.predict, fit), None),
    }
    theirs, rows = cpu_seconds(fitting, 3), []
    for case, (job, floor) in jobs.items():
        ours = cpu_seconds(job, 3)
        figures = {"ours": f"{ours:.2f} s", "theirs": f"{theirs:.2f} s", "ratio": ours / theirs}
        rows.append(Row(case=case, against=FIT, floor=floor, cost=True, **figures))
    ours, theirs = peak_megabytes(responding), peak_megabytes(fitting)
    figures = {"ours": f"{ours:.0f} MB", "theirs": f"{theirs:.0f} MB", "ratio": ours / theirs}
    return [
        *rows,
        Row(case="responses of 100,000 cells, memory", against=FIT, cost=True, **figures),
    ]


if __name__ == "__main__":
    print(as_table(measure()))
