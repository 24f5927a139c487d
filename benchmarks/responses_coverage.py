"""How predictions and diagnostics behave when the model is true, over simulated Mig1 experiments.

Run as `python -m benchmarks.responses_coverage [EXPERIMENTS]`.
"""

import sys

import numpy as np
import pandas as pd

import popdyn
from benchmarks.foce_coverage import CELLS, MEDIANS, OMEGA, VARYING, experiment

QUANTILES = [0.05, 0.5, 0.95]


def inside(values: object, table: pd.DataFrame) -> np.ndarray:
    return ((table["lower"] <= values) & (values <= table["upper"])).to_numpy()


def checks(fit: popdyn.Fit, seed: int) -> dict[str, float]:
    cells = fit.data.frame.groupby("id", sort=False)[[f"true_{x}" for x in VARYING]].first()
    own = inside(cells.to_numpy().ravel(), popdyn.individual_intervals(fit))
    bands, lags = popdyn.predictive_check(fit, seed=seed), popdyn.autocorrelation(fit, 5)
    npde = popdyn.predict(fit, seed=seed)["npde"]
    return {
        "a cell's interval holds its true value": own.mean(),
        "NPDE within ±1.96": np.mean(npde.abs() < 1.96),
        "a percentile lies in its predictive band": inside(bands["observed"], bands).mean(),
        "CWRES autocorrelation within its limit": np.mean(lags["cwres"].abs() < lags["limit"]),
        "ebe_checks gives no warning": not popdyn.ebe_checks(fit).warnings,
    }


def main(experiments: int = 300) -> None:
    model = popdyn.models.mig1()
    true_model = model.with_values(**MEDIANS).with_covariance(VARYING, OMEGA)
    truth = popdyn.response_statistics(true_model, 400_000, {"glucose": 1}, seed=0)
    truth = truth.quantile(QUANTILES).unstack()
    held, passed = [], []
    for seed in range(experiments):
        fit = popdyn.FOCE().fit(model, experiment(seed))
        intervals = popdyn.response_intervals(fit, QUANTILES, draws=200, cells=200, seed=seed)
        held.append(inside(truth.to_numpy(), intervals))
        passed.append(checks(fit, seed))
    print(f"Percent of {experiments} experiments, of {CELLS} cells each.\n")
    print("The interval on a quantile of a response statistic holds the truth:")
    print((100 * pd.Series(np.mean(held, axis=0), truth.index)).unstack().round(1).to_string())
    print("\n" + (100 * pd.DataFrame(passed).mean()).round(1).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
