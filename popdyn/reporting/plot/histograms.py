"""Distributions drawn over one another, on bins that they share."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from popdyn.reporting.plot import style


def shared_edges(samples: Sequence[np.ndarray], tail: float, log: bool) -> np.ndarray:
    """Equal bins over every sample but for this share of each end; none if nothing is finite."""
    finite = [x[np.isfinite(x) & ((x > 0) | (not log))] for x in samples]
    if not (finite := [np.log(x) if log else x for x in finite if len(x)]):
        return np.zeros(0)
    ends = np.array([np.quantile(x, [tail, 1 - tail]) for x in finite])
    low, high = ends.min(), ends.max()
    if high - low <= 1e-7 * max(abs(low), abs(high)):
        margin = 0.1 * (1 if log else abs(low) or 1)
        low, high = low - margin, high + margin
    count = int(np.clip(2.5 * min(map(len, finite)) ** (1 / 3), 6, 40))
    # The narrowest sample still gets several bins.
    narrowest = max(np.diff(ends).min() / (high - low), 0.3) if len(finite) > 1 else 1
    edges = np.linspace(low, high, int(count / narrowest) + 1)
    return np.exp(edges) if log else edges


def histogram(
    ax: Axes, values: np.ndarray, edges: np.ndarray, colour: str, line: str = "-", log: bool = False
) -> None:
    """As a density on the axis's scale. What falls outside the bins still counts in the total."""
    counts, _ = np.histogram(values[np.isfinite(values)], edges)
    total = max(int(np.sum(~np.isnan(values))), 1)
    density = counts / total / np.diff(np.log(edges) if log else edges)
    ax.stairs(density, edges, fill=True, color=colour, alpha=0.18 if line else 0.35, linewidth=0)
    if line:
        ax.stairs(density, edges, color=colour, linewidth=1.1, linestyle=line)


def density_axes(ax: Axes, log: bool) -> None:
    """A density's height has no meaning that a reader could use, so it gets no ticks."""
    if log:
        style.log_scale(ax, "x")
    ax.set_yticks([])
    ax.set_ylim(bottom=0)
