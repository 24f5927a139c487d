"""The report on 10,000 cells against the one on 50: its time, and its size against 10 MB."""

import tempfile
from pathlib import Path

import numpy as np

import popdyn
from benchmarks.rows import Row, as_table, cpu_seconds

FEW, MANY, MOST_MEGABYTES = 50, 10_000, 10


def measure() -> list[Row]:
    model = popdyn.models.mig1().with_values(k2=0.006, k4=0.008, sd=100).with_spread(k2=0.3, k4=0.3)
    times = np.append(-30, np.linspace(0, 1200, 14))
    seconds, megabytes = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        for cells in (FEW, MANY):
            data = popdyn.simulate(model, times, cells, {"glucose": 1}, seed=1)
            fits = popdyn.FOCE().fit(model, data), popdyn.STS().fit(model, data)
            seconds[cells] = cpu_seconds(lambda fits=fits: popdyn.report(*fits, path=path), 3)
            megabytes[cells] = path.stat().st_size / 1e6
    return [
        Row(
            case=f"time of the report on {MANY:,} cells (FOCE and STS)",
            against=f"the report on {FEW}",
            ratio=seconds[MANY] / seconds[FEW],
            floor=3,
            cost=True,
            ours=f"{seconds[MANY]:.1f} s",
            theirs=f"{seconds[FEW]:.1f} s",
        ),
        Row(
            case=f"size of the report on {MANY:,} cells (FOCE and STS)",
            against="the limit",
            ratio=megabytes[MANY] / MOST_MEGABYTES,
            floor=1,
            cost=True,
            ours=f"{megabytes[MANY]:.1f} MB",
            theirs=f"{MOST_MEGABYTES} MB",
        ),
    ]


if __name__ == "__main__":
    print(as_table(measure()))
