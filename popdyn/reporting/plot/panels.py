"""A figure as a list of panels, so that one drawing serves a grid, your own axes and the report."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from matplotlib import get_backend
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popdyn.errors import ModelError
from popdyn.reporting.plot.style import TEXT, literal

Where: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None
Drawn: TypeAlias = Figure | Axes | Sequence[Axes] | np.ndarray

PANEL_INCHES = (3.3, 2.6)
_LETTERS_A_LINE = 36


@dataclass(frozen=True)
class Panel:
    """One set of axes: what draws on it, and its labels as plain text."""

    draw: Callable[[Axes], None]
    x: str
    y: str = ""
    title: str = ""

    def render(self, ax: Axes) -> None:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8, length=3)
        ax.locator_params(nbins=5)
        ax.set_xlabel(_wrapped(self.x), fontsize=9, **TEXT)
        ax.set_ylabel(_wrapped(self.y), fontsize=9, **TEXT)
        ax.set_title(_wrapped(self.title), fontsize=9, loc="left", **TEXT)
        self.draw(ax)
        for axis in (ax.xaxis, ax.yaxis):
            axis.get_offset_text().set_fontsize(8)

    @property
    def description(self) -> str:
        axes = " against ".join(filter(None, (self.y, self.x)))
        return ": ".join(filter(None, (self.title, axes)))


class _ShownOnce(Figure):
    def _repr_html_(self) -> Any:
        # A notebook would show the figure as the cell's value, and again as an open figure.
        if "inline" in get_backend():
            from matplotlib import pyplot

            pyplot.close(self)
        return super()._repr_html_()  # type: ignore[misc]


def draw(panels: Sequence[Panel], ax: Where, columns: int = 3) -> Drawn:
    """Draw on the given axes and return them, or on a new figure and return that."""
    if ax is None:
        return _on_new_figure(panels, columns)
    given = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(given) == 1 and len(panels) > 1 and given[0].get_subplotspec() is not None:
        rows, columns = _shape(len(panels), columns)
        grid = given[0].get_subplotspec().subgridspec(rows, columns)
        given[0].set_axis_off()
        given = [given[0].figure.add_subplot(grid[k]) for k in range(len(panels))]
    if len(given) < len(panels):
        raise ModelError(
            f"This figure has {len(panels)} panels, but ax holds {len(given)}. Give that many "
            "axes, one subplot to divide among them, or no ax."
        )
    for panel, axes in zip(panels, given, strict=False):
        panel.render(axes)
    return ax


def _on_new_figure(panels: Sequence[Panel], columns: int) -> Figure:
    from matplotlib import pyplot

    rows, columns = _shape(len(panels), columns)
    size = (5, 3.5) if len(panels) == 1 else np.multiply(PANEL_INCHES, (columns, rows))
    figure = pyplot.figure(figsize=tuple(size), layout="constrained", FigureClass=_ShownOnce)
    for number, panel in enumerate(panels, 1):
        panel.render(figure.add_subplot(rows, columns, number))
    return figure


def _shape(count: int, columns: int) -> tuple[int, int]:
    rows = -(-count // columns)
    return rows, -(-count // rows)


def _wrapped(text: str) -> str:
    return textwrap.fill(literal(text, 2 * _LETTERS_A_LINE - 8), _LETTERS_A_LINE)
