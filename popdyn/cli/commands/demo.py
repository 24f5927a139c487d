"""`popdyn demo`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import popdyn
from popdyn.cli import fit_folder, output
from popdyn.cli.parsing import option
from popdyn.cli.waiting import working

if TYPE_CHECKING:
    from popdyn.models.mig1_experiments import Experiment
    from popdyn.results.fit import Fit

_DATA = "simulated.csv"
_INTRODUCTION = """\
Four simulated experiments: when glucose drops, Mig1 leaves the nucleus of a yeast cell and comes
back. The cells are drawn from the estimates of Almquist et al. 2015, so the truth is known.
"""
_ENDING = """
Ms is the resting level; k2 and k4 (per second) are how fast Mig1 leaves and adapts.
FOCE fits all cells together. STS fits each alone, and so takes noise for differences between cells.

Open {report} in a browser; each experiment has such a folder.
For a file of your own:  popdyn check cells.csv  and then  popdyn fit MODEL cells.csv"""


def demo(
    out: Annotated[Path, option("DIR", "Gets a folder for each experiment.")] = Path("popdyn-demo"),
) -> None:
    """Simulate four experiments on yeast cells, fit them, and write their reports."""
    print(_INTRODUCTION)
    from popdyn.models.mig1_experiments import EXPERIMENTS, TIMES

    folders = {each: out / f"experiment{each.number}" for each in EXPERIMENTS}
    for folder in folders.values():
        output.check_free([folder / _DATA, *fit_folder.planned(folder, ("foce", "sts"))])
    writers, rows = {}, []
    for each, folder in folders.items():
        table = popdyn.simulate(each.truth, TIMES, each.cells, each.covariates, seed=each.number)
        table = table[["id", "time", "value", "glucose"]].round(1)
        table = table.rename(columns={"time": "time (s)"})
        data = replace(popdyn.read_data(table), source=_DATA)
        model = popdyn.models.scaled_to(popdyn.models.mig1(), data)
        fits = [popdyn.FOCE().fit(model, data), popdyn.STS().fit(model, data)]
        title = f"Mig1, simulated experiment {each.number}: glucose from 4% to {each.glucose:g}%"
        writers[folder / _DATA] = fit_folder.table_writer(table)
        writers |= fit_folder.writers(folder, fits, title)
        rows += _rows(each, fits)
    print(f"{'':29}{'typical cell':^20}    {'SD of logs between cells':^24}".rstrip())
    print(_row("", "", ["truth", "FOCE"], ["truth", "FOCE", "STS"]), *rows, sep="\n")
    with working("Writing the reports"):
        output.write_together(writers)
    print(_ENDING.format(report=out / "experiment1" / fit_folder.REPORT))


def _rows(experiment: "Experiment", fits: list["Fit"]) -> list[str]:
    from popdyn.results.numbers import format_number

    models = [experiment.truth, *(fit.model for fit in fits)]
    verdict = "" if all(fit.converged for fit in fits) else "NOT CONVERGED"
    labels = (
        f"{experiment.number}: glucose 4% to {experiment.glucose:g}%",
        f"   {experiment.cells} cells",
        verdict,
    )
    rows = []
    for label, name in zip(labels, models[0].varying, strict=True):
        found = [model.parameter_named(name) for model in models]
        medians = [format_number(p.value) for p in found[:2]]
        rows.append(_row(label, name, medians, [f"{p.spread:.2f}" for p in found]))
    return rows


def _row(label: str, name: str, medians: list[str], spreads: list[str]) -> str:
    left, right = "".join(f"{x:>10}" for x in medians), "".join(f"{x:>8}" for x in spreads)
    return f"{label:<24}{name:<3}{left}    {right}"
