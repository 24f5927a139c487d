"""By how much each estimator inflates the variances as cells are sampled less often.

Run `python -m case_studies.mig1.sparse`.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import popdyn
from case_studies.output import BLUE, GREEN, ORANGE, panels, saver
from popdyn.models.mig1_experiments import EXPERIMENTS, TIMES

REPEATS = 200
SAMPLES = (15, 11, 8, 6, 5)
METHODS = {
    "FOCE": popdyn.FOCE(),
    "STS": popdyn.STS(),
    "STS, 15-fold rule": popdyn.STS(outlier_fold=15),
}
NAMES = ["Ms", "k2", "k4"]


def one_experiment(seed: int) -> list[dict]:
    """Each estimated variance over the true one, for the same cells at ever fewer times."""
    experiment = EXPERIMENTS[seed % len(EXPERIMENTS)]
    truth = experiment.truth
    cells = popdyn.simulate(truth, TIMES, experiment.cells, experiment.covariates, seed=seed)
    rows = []
    for samples in SAMPLES:
        kept = np.take(TIMES, np.linspace(0, len(TIMES) - 1, samples).round().astype(int))
        data = popdyn.read_data(cells[cells["time"].isin(kept)])
        for method, estimator in METHODS.items():
            fit = estimator.fit(popdyn.models.mig1(), data)
            ratios = dict(zip(NAMES, np.diag(fit.omega) / np.diag(truth.omega), strict=True))
            labels = {"experiment": experiment.number, "samples": samples, "method": method}
            rows.append(labels | ratios | {"converged": fit.converged})
    return rows


def draw(found: pd.DataFrame) -> plt.Figure:
    figure, axes = panels(3, sharey=True)
    looks = zip(METHODS, (BLUE, ORANGE, GREEN), "os^", strict=True)
    for method, colour, marker in looks:
        for ax, name in zip(axes, NAMES, strict=True):
            ratios = found[found["method"] == method].groupby("samples")[name]
            low, median, high = (ratios.quantile(q) for q in (0.25, 0.5, 0.75))
            ax.fill_between(median.index, low, high, color=colour, alpha=0.15, linewidth=0)
            ax.plot(median, color=colour, marker=marker, markersize=4, label=method)
    for ax, name in zip(axes, NAMES, strict=True):
        ax.axhline(1, color="grey", linewidth=0.7)
        ax.set(title=f"var({name})", xlabel="samples a cell", yscale="log", xticks=SAMPLES)
        ax.set_yticks([1, 2, 5, 10], ["1", "2", "5", "10"])
        ax.invert_xaxis()
    axes[0].set_ylabel("estimate / truth")
    axes[0].legend(frameon=False, loc="upper left")
    return figure


def main() -> None:
    found = pd.DataFrame([row for seed in range(REPEATS) for row in one_experiment(seed)])
    groups = found.groupby(["method", "samples"])
    print(groups[NAMES].median().round(2).join(groups["converged"].sum()))
    print(groups[NAMES].mean().round(2))
    whole = found[found["samples"] == len(TIMES)]
    print(whole.groupby(["method", "experiment"])[NAMES].median().round(2))
    saver(__file__)(draw(found), "sparse")


if __name__ == "__main__":
    main()
