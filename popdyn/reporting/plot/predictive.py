"""The data's percentiles against those of experiments simulated from the fit."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from popdyn.analysis.arguments import check_fit
from popdyn.analysis.predictive_check import predictive_check as simulated_check
from popdyn.reporting.plot import style
from popdyn.reporting.plot.keys import Key, band, points
from popdyn.reporting.plot.outputs import outputs
from popdyn.reporting.plot.panels import Drawn, Panel, Where, draw
from popdyn.reporting.sampling import SEED
from popdyn.results.fit import Fit


def predictive_check(
    fit: Fit,
    ax: Where = None,
    *,
    column: str | None = None,
    by: str | None = None,
    seed: int | None = SEED,
    **options: Any,
) -> Drawn:
    """Percentiles of the data over time, in the bands where the model expects them.

    Args:
        fit: Any fit.
        ax: Where to draw.
        column: The observed column to show; by default, all.
        by: A column whose levels get a panel each.
        seed: For the simulations.
        **options: `quantiles`, `bins` and `simulations`, as in `popdyn.predictive_check`.
    """
    check_fit(fit, "predictive_check")
    outputs(fit, column)  # a misspelt name should not wait for the simulations
    table = simulated_check(fit, by=by, seed=seed, **options)
    return draw(check_panels(fit, table, column, by), ax)


def outside(table: pd.DataFrame) -> pd.Series:
    return (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])


def check_panels(
    fit: Fit, table: pd.DataFrame, column: str | None = None, by: str | None = None
) -> list[Panel]:
    others = ", ".join(f"{100 * q:g}" for q in sorted(table["quantile"].unique()) if q != 0.5)
    keys = [Key("data: median", style.INK)] * bool(table["quantile"].eq(0.5).any())
    keys += [Key(f"data: percentiles {others}", style.INK, "--")] * bool(others)
    keys += [band("model: 95% band", style.BLUE), points("outside its band", style.ORANGE)]
    return [
        Panel(
            partial(_draw, rows, output.log),
            fit.data.label("time"),
            output.label,
            f"{fit.data.label(by)} {group}" if by else "",
            keys,
        )
        for output in outputs(fit, column)
        for group, rows in output.rows(table).groupby("group", sort=False)
    ]


def _draw(table: pd.DataFrame, log: bool, ax: Axes) -> None:
    for quantile, rows in table.sort_values("time").groupby("quantile"):
        middle, time = quantile == 0.5, rows["time"]
        shade: dict[str, Any] = {"color": style.BLUE, "alpha": 0.4 if middle else 0.2}
        if len(rows) > 1:
            ax.fill_between(time, rows["lower"], rows["upper"], linewidth=0, **shade)
        else:
            ax.vlines(time, rows["lower"], rows["upper"], linewidth=12, **shade)
        line: dict[str, Any] = {
            "ls": "-" if middle else "--",
            "marker": "" if len(rows) > 1 else "_",
        }
        ax.plot(time, rows["observed"], color=style.INK, linewidth=1.3 if middle else 0.9, **line)
    missed = table[outside(table)]
    style.dots(ax, missed["time"], missed["observed"], style.ORANGE, markersize=3.5, alpha=1)
    if log:
        style.log_scale(ax, "y")
