"""The analysis of Almquist et al. 2015, on cells simulated from its estimates.

Run `python -m case_studies.mig1.run`.
"""

from functools import partial

import matplotlib.pyplot as plt
import pandas as pd

import popdyn
from case_studies.mig1.overview import overview
from case_studies.output import saver, show
from popdyn.models import mig1
from popdyn.models.mig1_experiments import EXPERIMENTS, TIMES

ROWS = ["Ms", "k2", "k4", "sd", "var(Ms)", "var(k2)", "var(k4)"]
STATISTICS = ["response_time", "amplitude_percent", "duration"]
SIGNAL = "nuclear Mig1"

Fits = dict[str, popdyn.Fit]
save = saver(__file__)


def with_one_legend(figure: plt.Figure) -> plt.Figure:
    for legend in [ax.get_legend() for ax in figure.axes if ax.get_legend()][1:]:
        legend.remove()
    return figure


def one_by_one(tables: dict[int, pd.DataFrame]) -> Fits:
    fits = {}
    for each in EXPERIMENTS:
        data = popdyn.read_data(tables[each.number], value=SIGNAL)
        fits[f"experiment {each.number}: {each.glucose:g}% glucose"] = popdyn.FOCE().fit(
            mig1(), data
        )
    print(*fits.values(), sep="\n\n")
    pairs = partial(popdyn.plot.ebe_pairs, names=["k2", "k4"])
    drawings = {
        "traces": (popdyn.plot.traces, {"ylim": (1800, 5800)}),
        "ebes": (pairs, {"xlim": (0.0007, 0.04), "ylim": (0.0013, 0.1)}),
    }
    for name, (draw, limits) in drawings.items():
        figure, axes = plt.subplots(1, 4, figsize=(11, 2.8), layout="constrained")
        for ax, (label, fit) in zip(axes, fits.items(), strict=True):
            draw(fit, ax).set_title(label, loc="left", fontsize=9)
            ax.set(**limits)
            ax.label_outer()
        save(with_one_legend(figure), name)
    return fits


def together(tables: dict[int, pd.DataFrame], fits: Fits) -> None:
    named = {f"exp {number}": table for number, table in tables.items()}
    data = popdyn.read_data(named, value=SIGNAL, level_column="experiment")
    joint = popdyn.FOCE().fit(mig1(), data)
    print(f"\n{joint}")
    print(f"AIC, less that of the four fits: {joint.aic - sum(f.aic for f in fits.values()):.1f}")
    show("Do the experiments differ?", popdyn.ebe_checks(joint, ["experiment"]).covariates)
    save(popdyn.plot.ebe_covariates(joint, covariates=["experiment"]), "joint")


def with_background(fits: Fits) -> None:
    rows = {}
    for label, fit in fits.items():
        other = popdyn.FOCE().fit(mig1(background=True), fit.data)
        rows[label] = {
            **other.estimates.loc["b", ["estimate", "lower", "upper"]],
            **popdyn.profile(other, "b")
            .intervals.loc["b", ["lower", "upper"]]
            .add_prefix("profile "),
            "gain in -2LL": 2 * (other.loglik - fit.loglik),
            "rse of Ms, without": fit.estimates.loc["Ms", "rse_percent"],
            "with": other.estimates.loc["Ms", "rse_percent"],
            "converged": other.converged,
        }
    show("A background, whose true value is 0", pd.DataFrame(rows).T)


def in_two_stages(fits: Fits) -> None:
    columns = {}
    for label, fit in fits.items():
        alone = [popdyn.STS(outlier_fold=fold).fit(mig1(), fit.data) for fold in (None, 15)]
        table = popdyn.compare(fit, *alone, labels=["FOCE", "STS", "rule"])
        columns[label] = table.loc[ROWS, ["STS %", "rule %"]].round()
        print(label, *(each.record["message"] for each in alone))
        if label.startswith("experiment 2"):
            save(popdyn.plot.comparison([fit, alone[0]], kind=["spread", "cells"]), "sts")
    show("STS as a percentage of FOCE", pd.concat(columns, axis=1))


def responses(fits: Fits) -> None:
    figure, axes = plt.subplots(4, 3, figsize=(9.6, 8), layout="constrained")
    rows = {}
    for experiment, (label, fit), row in zip(EXPERIMENTS, fits.items(), axes, strict=True):
        tables = {
            "truth": popdyn.response_statistics(
                experiment.truth, covariates=experiment.covariates, seed=1
            ),
            "fit": popdyn.response_statistics(fit, seed=1),
            "points": popdyn.observed_responses(fit, "points"),
            "spline": popdyn.observed_responses(fit, "spline"),
        }
        for source, table in tables.items():
            rows[label, source] = table[STATISTICS].median()
        drawn = {source: tables[source] for source in ("fit", "truth")}
        popdyn.plot.responses(drawn, row, names=STATISTICS, observed=tables["points"])
        row[0].set_title(label, loc="left", fontsize=9)
        row[0].set_xlabel("response time (s)")
        row[2].set_xlabel("duration (s)")
    save(with_one_legend(figure), "responses")
    show("Medians of the responses", pd.DataFrame(rows).T.round())


def main() -> None:
    tables = {}
    for each in EXPERIMENTS:
        cells = popdyn.simulate(each.truth, TIMES, each.cells, each.covariates, seed=each.number)
        cells = cells[["id", "time", "value", "glucose"]].round(1)
        tables[each.number] = cells.rename(columns={"time": "time (s)", "value": SIGNAL})
    fits = one_by_one(tables)
    third = list(fits.values())[2]
    save(overview(third), "overview", dpi=130)
    save(popdyn.plot.individual_fits(third, cells=6), "individuals")
    together(tables, fits)
    with_background(fits)
    in_two_stages(fits)
    responses(fits)


if __name__ == "__main__":
    main()
