"""How a fit's time and memory grow with the number of simulated cells, and fall with threads."""

from functools import partial

import popdyn
from benchmarks.problems import simulated_mig1
from benchmarks.rows import Row, as_table, in_new_process, threads, wall_seconds


def timed(cells: int, count: int = 1, repeats: int = 3) -> tuple[float, str]:
    job, fits = partial(popdyn.FOCE().fit, popdyn.models.mig1(), simulated_mig1(cells)), []
    with threads(count):
        seconds = wall_seconds(lambda: fits.append(job().loglik), repeats)
    return seconds, f"{seconds:.2f} s, -2LL {-2 * fits[0]:.2f}"


def memory(cells: int, floor: float, goal: float | None) -> Row:
    _, gigabytes, _ = in_new_process(f"from benchmarks.scaling import timed; timed({cells}, 2, 1)")
    return Row(
        case=f"{cells:,} cells, peak memory of the process",
        ours=f"{gigabytes:.2f} GB",
        against="1 GB",
        ratio=gigabytes,
        floor=floor,
        goal=goal,
        cost=True,
    )


def measure() -> list[Row]:
    small, medium, shared, large = (
        timed(1000),
        timed(10_000),
        timed(10_000, 2),
        timed(100_000, 1, 2),
    )

    def row(case: str, ours: tuple, against: str, theirs: tuple, **targets: float) -> Row:
        ratio = ours[0] / theirs[0] if targets.get("cost") else theirs[0] / ours[0]
        return Row(
            case=case, ours=ours[1], against=against, theirs=theirs[1], ratio=ratio, **targets
        )

    return [
        row("10,000 cells, two threads", shared, "one thread", medium, floor=1.7, goal=1.9),
        row("10,000 cells", medium, "1,000 cells", small, floor=12, cost=True),
        row("100,000 cells", large, "10,000 cells", medium, floor=11, goal=10, cost=True),
        memory(10_000, 1, None),
        memory(100_000, 2, 1),
    ]


if __name__ == "__main__":
    print(as_table(measure()))
