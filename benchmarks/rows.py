"""One measured ratio, and the table that shows a list of them."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Row:
    """`ours` and `theirs` say what each side took and, for a fit, the -2LL that it reached.

    A ratio is how many times better popdyn is, or with `cost=True` how many times as much it
    takes. A peer that was skipped has no ratio.
    """

    case: str
    against: str
    ratio: float | None
    floor: float | None = None
    goal: float | None = None
    cost: bool = False
    ours: str = ""
    theirs: str = ""

    def meets(self, target: float | None) -> bool:
        if target is None or self.ratio is None:
            return False
        return self.ratio <= target if self.cost else self.ratio >= target

    @property
    def verdict(self) -> str:
        if self.ratio is None:
            return "skipped"
        if self.meets(self.goal):
            return "goal met"
        if self.floor is None:
            return ""
        return "floor met" if self.meets(self.floor) else "floor missed"


def as_table(rows: Iterable[Row]) -> str:
    """Markdown, which reads well in a terminal too."""
    lines = [["case", "popdyn", "against", "its figure", "ratio", "floor", "goal", ""]]
    for row in rows:
        sign = "≤" if row.cost else "≥"
        targets = ["" if each is None else f"{sign} {each:g}" for each in (row.floor, row.goal)]
        ratio = "" if row.ratio is None else f"{row.ratio:.{0 if row.ratio > 99 else 2}f}"
        lines.append([row.case, row.ours, row.against, row.theirs, ratio, *targets, row.verdict])
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def cpu_seconds(job: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time that the job takes, since a shared machine only ever adds to it."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)
