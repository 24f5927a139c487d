"""How often each kind of 95% interval holds the truth, over simulated Mig1 experiments.

Run as `python -m benchmarks.foce_coverage [EXPERIMENTS]`.
"""

import sys

import numpy as np
import pandas as pd

import popdyn

CELLS = 50
TIMES = [-30, 0, 30, 60, 90, 120, 180, 240, 300, 360, 420, 480, 600, 900, 1200]
MEDIANS = {"Ms": 3400, "k2": 0.0056, "k4": 0.008, "sd": 100}
OMEGA = np.array([[0.013, -0.007, -0.018], [-0.007, 0.115, 0.1], [-0.018, 0.1, 0.153]])
VARYING = ["Ms", "k2", "k4"]
BOOTSTRAPPED = 250  # of the experiments, since a bootstrap costs the most


def experiment(seed: int) -> popdyn.Dataset:
    omega = pd.DataFrame(OMEGA, index=VARYING, columns=VARYING)
    model = popdyn.models.mig1().with_values(**MEDIANS).with_omega(omega)
    return popdyn.read_data(popdyn.simulate(model, TIMES, CELLS, {"glucose": 1}, seed))


def true_values() -> pd.Series:
    sd, values = np.sqrt(OMEGA.diagonal()), dict(MEDIANS)
    values |= {f"var({name})": OMEGA[k, k] for k, name in enumerate(VARYING)}
    for a, b in zip(*np.triu_indices(len(VARYING), 1), strict=True):
        values[f"corr({VARYING[a]},{VARYING[b]})"] = OMEGA[a, b] / (sd[a] * sd[b])
    return pd.Series(values)


def intervals(seed: int) -> dict[str, pd.DataFrame]:
    model, data = popdyn.models.mig1(), experiment(seed)
    fit = popdyn.FOCE().fit(model, data)
    plain = fit.estimates[["estimate", "se"]].eval(
        "lower = estimate - 1.96 * se\nupper = estimate + 1.96 * se"
    )
    found = {
        "default": fit.estimates,
        "± 1.96 se": plain,
        "sandwich": popdyn.FOCE(errors="sandwich").fit(fit.model, data).estimates,
        "profile": popdyn.profile(fit).intervals,
    }
    if seed < BOOTSTRAPPED:
        found["bootstrap"] = popdyn.bootstrap(fit, 200, seed).intervals
    return found


def main(experiments: int = 500) -> None:
    truth, held = true_values(), {}
    for seed in range(experiments):
        for kind, table in intervals(seed).items():
            ends = table.loc[truth.index]
            held.setdefault(kind, []).append(truth.between(ends["lower"], ends["upper"]))
    shares = {
        f"{kind} ({len(rows)})": 100 * pd.DataFrame(rows).mean() for kind, rows in held.items()
    }
    print(f"Percent of experiments, of {CELLS} cells each, whose interval holds the truth:\n")
    print(pd.DataFrame(shares).round(1).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
