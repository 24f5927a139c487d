"""Every check of a fit, on real mRNA transfection traces.

Run `python -m case_studies.egfp.run`.
"""

import matplotlib.pyplot as plt
import pandas as pd

import popdyn
from case_studies.egfp.cells import read_cells
from case_studies.output import saver, show
from popdyn.models import transfection_onset

NAMES = ["A", "g", "d", "t0", "sd", "var(d)", "var(offset)", "corr(g,d)"]
save = saver(__file__)


def can_the_data_determine_it(data: popdyn.Dataset) -> None:
    model = transfection_onset()
    show("The model", popdyn.identifiability(model, data))
    # As the biology has it: molecules of mRNA, each translated at a rate, into protein that shines.
    full = model.copy(observations=()).with_fixed(A=1).with_spread(A=None)
    factors = full.parameter("mRNA", 50) * full.parameter("translation", 5) * full["A"]
    signal = full["offset"] + factors * full["protein"]
    full.observe("value", signal, sd=full["sd"], scale="log")
    show("With the amount of mRNA and its translation apart", popdyn.identifiability(full, data))


def how_sure(fit: popdyn.Fit) -> None:
    profile, bootstrap = popdyn.profile(fit, NAMES), popdyn.bootstrap(fit, 200, seed=1)
    show("Profiles", profile)
    show("Bootstrap", bootstrap)
    save(popdyn.plot.profiles(profile), "profiles")
    kinds = {
        "default": fit.estimates,
        "profile": profile.intervals,
        "sandwich": popdyn.FOCE(errors="sandwich").fit(fit.model, fit.data).estimates,
        "bootstrap": bootstrap.intervals,
    }
    ends = {kind: table.loc[NAMES, ["lower", "upper"]] for kind, table in kinds.items()}
    show("95% intervals", pd.concat(ends, axis=1))
    show("Responses, with the fit's uncertainty", popdyn.response_intervals(fit, seed=1))
    cells = popdyn.individual_intervals(fit)
    folds = (cells["upper"] / cells["lower"]).groupby(cells["parameter"], sort=False)
    show("Upper over lower end of each cell's own interval", folds.quantile([0.5, 0.9]).unstack())


def does_it_fit(fit: popdyn.Fit, label: str) -> None:
    show(f"Residuals, {label}", popdyn.predict(fit)[["iwres", "cwres", "npde"]].describe())
    show(f"Autocorrelation, {label}", popdyn.autocorrelation(fit, lags=3))
    bands = popdyn.predictive_check(fit, seed=1)
    inside = bands["observed"].between(bands["lower"], bands["upper"])
    show(f"Share within the predictive bands, {label}", inside.groupby(bands["quantile"]).mean())
    show(f"Is FOCE's approximation good? {label}", popdyn.marginal_loglik(fit, seed=1))


def main() -> None:
    data = read_cells()
    save(popdyn.plot.traces(data), "traces")
    can_the_data_determine_it(data)

    fit = popdyn.FOCE(starts=4).fit(transfection_onset(), data)
    show("Independent noise", fit)
    show("Where the starts ended", fit.record["starts"])
    save(popdyn.plot.individual_fits(fit, cells=6), "individuals")
    save(popdyn.plot.residuals(fit, kind="iwres"), "residuals")
    save(popdyn.plot.ebe_pairs(fit, names=["g", "d", "offset"]), "ebes")
    show("Are the cells one population?", popdyn.ebe_checks(fit))
    does_it_fit(fit, "independent noise")
    how_sure(fit)

    correlated = popdyn.FOCE().fit(transfection_onset(correlated=True), data)
    show("Correlated noise", correlated)
    does_it_fit(correlated, "correlated noise")
    show("Model choice", popdyn.compare(fit, correlated, labels=["independent", "correlated"]))
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), sharey=True, layout="constrained")
    for ax, (label, each) in zip(
        axes, {"Independent": fit, "Correlated": correlated}.items(), strict=True
    ):
        popdyn.plot.predictive_check(each, ax).set_title(f"{label} noise", loc="left", fontsize=9)
    save(figure, "predictive")


if __name__ == "__main__":
    main()
