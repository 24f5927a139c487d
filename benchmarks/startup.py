"""What a new process pays before its first fit: with a warm cache, an empty one, a new model."""

import tempfile

from benchmarks.rows import Row, as_table, in_new_process

IMPORTS = "import numpy, scipy.optimize, pandas, sympy, numba"
FIT = """
import popdyn
print(f"{{-2 * popdyn.FOCE().fit({model}, popdyn.read_data({path!r})).loglik:.2f}}", end="")
"""


def measure() -> list[Row]:
    from benchmarks.problems import simulated_mig1

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/cells.csv"
        simulated_mig1(50).frame.to_csv(path, index=False)

        def fit(model: str) -> tuple[float, float, str]:
            return in_new_process(FIT.format(model=model, path=path), POPDYN_CACHE_DIR=folder)

        cold, _, reached = fit("popdyn.models.mig1()")
        pairs = [(fit("popdyn.models.mig1()")[0], in_new_process(IMPORTS)[0]) for _ in range(5)]
        warm, imports = map(min, zip(*pairs, strict=True))
        new = fit("popdyn.models.mig1(noise='combined')")[0] - warm
    return [
        Row(
            case="a new process fits Mig1, warm cache",
            ours=f"{warm:.2f} s, -2LL {reached}",
            against="importing its dependencies",
            theirs=f"{imports:.2f} s",
            ratio=warm / imports,
            floor=2,
            goal=1.3,
            cost=True,
        ),
        in_seconds("compiling for the first fit after installing", cold - warm, 20),
        in_seconds("compiling a new model", new, 2),
    ]


def in_seconds(case: str, seconds: float, limit: float) -> Row:
    ours, against = f"{seconds:.1f} s", f"{limit} s"
    return Row(case=case, ours=ours, against=against, ratio=seconds / limit, floor=1, cost=True)


if __name__ == "__main__":
    print(as_table(measure()))
