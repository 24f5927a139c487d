"""What a bootstrap and all profiles cost, in ordinary fits of the same simulated Mig1 cells."""

from functools import partial

import popdyn
from benchmarks.problems import simulated_mig1
from benchmarks.responses import peak_megabytes
from benchmarks.rows import Row, as_table, cpu_seconds


def measure() -> list[Row]:
    fitting = partial(popdyn.FOCE().fit, popdyn.models.mig1(), simulated_mig1(50))
    fit, one = fitting(), cpu_seconds(fitting, 20)
    jobs = {
        "a bootstrap of 200, Mig1": (partial(popdyn.bootstrap, fit, 200, seed=1), 100),
        "all profiles, Mig1": (partial(popdyn.profile, fit), 50),
    }
    rows = []
    for case, (job, floor) in jobs.items():
        seconds = cpu_seconds(job, 3)
        figures = {"ours": f"{seconds:.2f} s", "theirs": f"{1000 * one:.1f} ms"}
        rows.append(
            Row(
                case=case, against="one fit", ratio=seconds / one, floor=floor, cost=True, **figures
            )
        )
    many, few = (peak_megabytes(partial(popdyn.bootstrap, fit, n, seed=1)) for n in (1000, 100))
    figures = {"ours": f"{many:.1f} MB", "theirs": f"{few:.1f} MB", "ratio": many / few}
    return [*rows, Row(case="a bootstrap of 1,000, memory", against="of 100", cost=True, **figures)]


if __name__ == "__main__":
    print(as_table(measure()))
