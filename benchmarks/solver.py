"""What stiffness and size cost."""

import json
import tempfile
from functools import partial

import numpy as np

import popdyn
from benchmarks.rows import Row, as_table, cpu_seconds, in_new_process
from benchmarks.startup import in_seconds

CASCADE = """
import json, time, popdyn
from benchmarks.problems import cascade, simulated_cascade
data, seconds = simulated_cascade(100), []
for _ in range(2):
    begun = time.process_time()
    fit = popdyn.FOCE().fit(cascade(), data)
    seconds.append(time.process_time() - begun)
print(json.dumps([*seconds, fit.converged]))
"""


def saturable(absorption: float) -> popdyn.Model:
    """Saturable removal rules out a closed form, so a fast absorption needs the stiff method."""
    m = popdyn.Model("saturable", omega="diagonal")
    ka = m.parameter("ka", absorption, fixed=True)
    most, volume = m.parameter("most", 20, spread=0.2), m.parameter("volume", 10, spread=0.2)
    depot, central = m.state("depot", 100), m.state("central", 0)
    m.ode(depot, -ka * depot)
    m.ode(central, ka * depot - most * central / (50 + central))
    m.observe("value", central / volume, sd=m.parameter("sd", 0.2))
    return m


def fit_seconds(model: popdyn.Model) -> float:
    frame = popdyn.simulate(model, np.geomspace(0.25, 24, 12), 50, seed=1)
    return cpu_seconds(partial(popdyn.FOCE().fit, model, popdyn.read_data(frame)), repeats=5)


def measure() -> list[Row]:
    plain, stiff = fit_seconds(saturable(1)), fit_seconds(saturable(1e6))
    with tempfile.TemporaryDirectory() as folder:
        warm_up = "from benchmarks.solver import *; fit_seconds(saturable(1))"
        in_new_process(warm_up, POPDYN_CACHE_DIR=folder)
        _, gigabytes, printed = in_new_process(CASCADE, POPDYN_CACHE_DIR=folder)
    first, second, converged = json.loads(printed)
    return [
        Row(
            case="one rate a million-fold faster",
            ours=f"{1000 * stiff:.0f} ms",
            against="the rate as it was",
            theirs=f"{1000 * plain:.0f} ms",
            ratio=stiff / plain,
            floor=10,
            cost=True,
        ),
        in_seconds("compiling 20 states and 30 parameters", first - second, 60),
        Row(
            case="fitting 100 cells with that model",
            ours=f"{gigabytes:.2f} GB, {second:.0f} s, {'' if converged else 'not '}converged",
            against="1 GB",
            ratio=gigabytes,
            floor=2,
            cost=True,
        ),
    ]


if __name__ == "__main__":
    print(as_table(measure()))
