"""What a figure's marks mean, as a legend."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from popdyn.reporting.drawing.style import TEXT, literal


class Key(NamedTuple):
    """`line` and `marker` are matplotlib's codes. With neither, the sample is a shaded patch."""

    label: str
    colour: str
    line: str = "-"
    marker: str = ""

    def sample(self) -> Artist:
        if not self.line and not self.marker:
            return Patch(facecolor=self.colour, alpha=0.35, linewidth=0)
        return Line2D([], [], color=self.colour, ls=self.line, marker=self.marker, markersize=4)


def band(label: str, colour: str) -> Key:
    return Key(label, colour, "")


def points(label: str, colour: str, marker: str = "o") -> Key:
    return Key(label, colour, "", marker)


def legend(owner: Axes | Figure, keys: Sequence[Key], **place: Any) -> None:
    if not keys:
        return
    look: dict[str, Any] = {
        "fontsize": 8,
        "edgecolor": "none",
        "framealpha": 0.8,
        "handlelength": 1.6,
    }
    look |= {"labelspacing": 0.25, "borderpad": 0.3, "columnspacing": 1.4}
    # The labels go in afterwards, as matplotlib drops those that begin with an underscore.
    box = owner.legend([key.sample() for key in keys], ["-"] * len(keys), **(look | place))
    for text, key in zip(box.get_texts(), keys, strict=True):
        text.set(text=literal(key.label, 48), **TEXT)
