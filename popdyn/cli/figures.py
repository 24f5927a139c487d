"""Figures as files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from popdyn.cli.output import Writer

FORMATS = (".png", ".pdf", ".svg")


def figure_writer(draw: Callable[[], Any]) -> Writer:
    def write(path: Path) -> None:
        from matplotlib import pyplot

        # A window is never wanted, and there may be no screen.
        pyplot.switch_backend("agg")
        figure = draw()
        figure.savefig(path, dpi=150)
        pyplot.close(figure)

    return write
