"""The analysis of Almquist et al. 2015 on real cells. Run `python -m case_studies.sfp1.run`."""

import matplotlib.pyplot as plt
import pandas as pd

import popdyn
from case_studies.output import saver, show
from case_studies.sfp1.cells import read_cells
from popdyn.models import adaptation_after_lag

ROWS = ["Ms", "k2", "k4", "lag", "u_after", "background", "var(Ms)", "var(k2)", "var(k4)"]
STATISTICS = ["response_time", "amplitude_percent", "duration"]
save = saver(__file__)


def one_by_one(data: popdyn.Dataset, joint: popdyn.Fit) -> None:
    fits = {
        f"replicate {number}": popdyn.FOCE().fit(adaptation_after_lag(), cells)
        for number, cells in data.frame.groupby("replicate")
    }
    table = pd.DataFrame({label: fit.estimates["estimate"][ROWS] for label, fit in fits.items()}).T
    table["cells"] = [len(fit.individuals) for fit in fits.values()]
    table["-2LL"] = [f"{-2 * fit.loglik:.1f}" for fit in fits.values()]
    table["converged"] = [fit.converged for fit in fits.values()]
    show("Each replicate alone", table)
    print(f"Joint AIC, less that of the six: {joint.aic - sum(f.aic for f in fits.values()):.0f}")
    figure, axes = plt.subplots(2, 3, figsize=(9.6, 5.8), layout="constrained")
    for ax, (label, fit) in zip(axes.flat, fits.items(), strict=True):
        popdyn.plot.ebe_pairs(fit, ax, names=["Ms", "k2"]).set_title(label, loc="left", fontsize=9)
        ax.set(xlim=(0.05, 2.5), ylim=(0.01, 30))
    save(figure, "replicates", dpi=80)


def in_two_stages(joint: popdyn.Fit) -> None:
    fits = {"FOCE": joint}
    for label, fold in ("STS", None), ("STS, 15-fold rule", 15):
        fits[label] = popdyn.STS(outlier_fold=fold).fit(adaptation_after_lag(), joint.data)
        print(label, fits[label].individuals["status"].value_counts().to_dict())
    show("Two stages", popdyn.compare(*fits.values(), labels=list(fits)).loc[ROWS])
    del fits["STS, 15-fold rule"]
    save(popdyn.plot.comparison(fits, kind="cells"), "sts")


def checks(fits: dict[str, popdyn.Fit]) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(9.6, 3.6), sharey=True, layout="constrained")
    for ax, (label, fit) in zip(axes, fits.items(), strict=True):
        popdyn.plot.predictive_check(fit, ax).set_title(label, loc="left", fontsize=9)
        table = popdyn.predictive_check(fit, seed=1)
        missed = ~table["observed"].between(table["lower"], table["upper"])
        show(f"Autocorrelation, {label}", popdyn.autocorrelation(fit, 3))
        print(f"{missed.sum()} of {len(table)} percentiles lie outside their bands")
        show(f"EBEs, {label}", popdyn.ebe_checks(fit))
    save(figure, "checks")


def responses(fits: dict[str, popdyn.Fit], data: popdyn.Dataset) -> None:
    drawn = {label: popdyn.response_statistics(fit, seed=1) for label, fit in fits.items()}
    read = {method: popdyn.observed_responses(data, method) for method in ("points", "spline")}
    quartiles = {
        label: table[STATISTICS].quantile([0.25, 0.5, 0.75], interpolation="nearest").unstack()
        for label, table in (drawn | read).items()
    }
    show("Quartiles of the responses", pd.DataFrame(quartiles).T)
    for label, fit in fits.items():
        show(f"Median responses, {label}", popdyn.response_intervals(fit, 0.5, seed=1))
    save(popdyn.plot.responses(drawn, names=STATISTICS, observed=read["spline"]), "responses")


def main() -> None:
    data = read_cells()
    save(popdyn.plot.traces(data, by="replicate"), "traces", dpi=75)
    fits = {
        "independent noise": (joint := popdyn.FOCE().fit(adaptation_after_lag(), data)),
        "correlated noise": popdyn.FOCE().fit(adaptation_after_lag(correlated=True), data),
    }
    for label, fit in fits.items():
        show(f"All cells, {label}", fit)
    save(popdyn.plot.individual_fits(fits, cells=6), "individuals")
    save(popdyn.plot.ebe_pairs(joint), "ebes")
    one_by_one(data, joint)
    in_two_stages(joint)
    checks(fits)
    responses(fits, data)


if __name__ == "__main__":
    main()
