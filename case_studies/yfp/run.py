"""The delay of YFP expression in real cells. Run `python -m case_studies.yfp.run`."""

import pandas as pd

import popdyn
from case_studies.output import panels, saver, show
from case_studies.yfp.cells import read_cells
from popdyn.models import delayed_birth_death

ROWS = ["lambda_b", "n", "t_r", "mean_delay", "scale", "cv(lambda_b)", "cv(mean_delay)"]
save = saver(__file__)


def other_fits(data: popdyn.Dataset, model: popdyn.Model) -> pd.DataFrame:
    """Other estimators, and what goes wrong without the free scale or the measured dilution."""
    exact = delayed_birth_death(counts=True, death_column="dilution_rate")
    fits = {
        "FOCE": popdyn.FOCE().fit(model, data),
        "FOCE, cells alike": popdyn.FOCE().fit(model.with_spread(lambda_b=None, t_r=None), data),
        "the paper's likelihood": popdyn.MBI(seed=1, likelihood="independent").fit(model, data),
        "exact counts": popdyn.FOCE().fit(exact, data),
        "dilution estimated": popdyn.MBI(seed=1).fit(delayed_birth_death(), data),
    }
    for label, fit in fits.items():
        print(f"{label}: {fit.record['message']}", *fit.warnings, sep="\n  ")
    ends = {label: fit.estimates[["estimate", "lower", "upper"]] for label, fit in fits.items()}
    return pd.concat(ends, axis=1).reindex([*ROWS[:4], "lambda_d"])


def main() -> None:
    model, fits = delayed_birth_death(death_column="dilution_rate"), {}
    figure, axes = panels(3, 2)
    for number, (left, middle, right) in enumerate(axes, 1):
        data = read_cells(number)
        fit = fits[f"experiment {number}"] = popdyn.MBI(seed=1).fit(model, data)
        show(f"Experiment {number}", fit)
        popdyn.plot.traces(fit, left).set_title(f"experiment {number}", loc="left", fontsize=9)
        popdyn.plot.predictive_check(fit, middle)
        popdyn.plot.delay_density(fit, right).set_xlim(0, 25)
    show("Other fits of experiment 1", other_fits(read_cells(1), model))
    save(figure, "experiments")
    save(popdyn.plot.individual_fits(fits["experiment 1"], cells=6), "individuals")
    save(popdyn.plot.posteriors(fits, names=[x for x in ROWS if x != "t_r"]), "posteriors")
    show("Hellinger distance between the experiments", popdyn.hellinger(*fits.values()))


if __name__ == "__main__":
    main()
