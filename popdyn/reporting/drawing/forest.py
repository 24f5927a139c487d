"""A forest plot: a labelled row for each value and its range."""

import numpy as np
from matplotlib.axes import Axes

from popdyn.reporting.drawing import style


def forest(labels: list[str], rows: np.ndarray, ax: Axes, colour: str | None = None) -> None:
    """Without `colour`, each row has a colour and a marker of its own."""
    rows = np.where(np.abs(rows) < style.LARGEST, rows, np.nan)
    for k, (estimate, lower, upper) in enumerate(rows):
        own, marker = (colour, "o") if colour else (style.colour_of(k), style.marker_of(k))
        ax.plot([lower, upper], [k, k], color=own, linewidth=1.6, solid_capstyle="butt")
        ax.plot(estimate, k, color=own, marker=marker, markersize=5)
    if style.spans_decades(rows):
        style.log_scale(ax, "x")
    elif ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=4)
    ax.set_yticks(range(len(labels)), [style.literal(x, 22) for x in labels], **style.TEXT)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.margins(x=0.1)
    ax.tick_params(axis="y", length=0)
