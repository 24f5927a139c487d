"""One experiment in three panels: its traces, how its cells differ, and what that predicts."""

import matplotlib.pyplot as plt

import popdyn
from case_studies.output import GREEN, ORANGE, PURPLE


def overview(fit: popdyn.Fit) -> plt.Figure:
    figure, (left, middle, right) = plt.subplots(
        1, 3, figsize=(10, 3.1), width_ratios=[1.35, 1, 1], layout="constrained"
    )
    curves, data = popdyn.curves(fit), fit.data.frame
    for _, curve in curves.groupby("id"):
        left.plot(curve["time"], curve["ipred"], color="#bbbbbb", linewidth=0.5)
    # Three cells stand out with their measurements: a quick, a middling and a slow one.
    ranked = (fit.individuals["k2"] * fit.individuals["k4"]).sort_values().index
    picks = ranked[[round(share * (len(ranked) - 1)) for share in (0.96, 0.5, 0.07)]]

    popdyn.plot.ebe_pairs(fit, middle, names=["k2", "k4"])
    for cell, colour, marker in zip(picks, (ORANGE, PURPLE, GREEN), "os^", strict=True):
        look = {"color": colour, "marker": marker, "linestyle": ""}
        left.plot("time", "ipred", data=curves[curves["id"] == cell], color=colour, linewidth=1.6)
        left.plot("time", "value", data=data[data["id"] == cell], markersize=3.5, **look)
        middle.plot(*fit.individuals.loc[cell, ["k2", "k4"]], markersize=8, mec="white", **look)
    responses = popdyn.response_statistics(fit, seed=1)
    popdyn.plot.responses(responses, right, names=["duration"])
    low, high = responses["duration"].quantile([0.025, 0.975])
    right.text(
        0.02, 0.9, f"95% of cells:\n{low:.0f} to {high:.0f} s", transform=right.transAxes, size=8
    )

    labels = [
        (f"{len(ranked)} simulated cells, fitted together", "time (s)", "nuclear Mig1"),
        ("How the cells differ", "rate of leaving, k2 (1/s)", "rate of adapting, k4 (1/s)"),
        ("What that predicts", "duration of the response (s)", "share of cells"),
    ]
    for ax, (title, x, y) in zip((left, middle, right), labels, strict=True):
        ax.set_title(title, loc="left", fontsize=10.5, fontweight="bold")
        ax.set_xlabel(x, fontsize=9.5)
        ax.set_ylabel(y, fontsize=9.5)
        ax.tick_params(labelsize=8.5)
        ax.spines[["top", "right"]].set_visible(False)
    return figure
