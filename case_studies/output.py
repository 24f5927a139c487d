"""What the case studies print and save."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

BLUE, ORANGE, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#AA3377"


def saver(script: str):
    """A function that saves a figure beside this script."""

    def save(figure: plt.Figure, name: str, dpi: int = 90) -> None:
        figure.savefig(Path(script).with_name(f"{name}.png"), dpi=dpi)
        plt.close(figure)

    return save


def panels(columns: int, rows: int = 1, **options):
    figure, axes = plt.subplots(
        rows, columns, figsize=(3.2 * columns, 2.9 * rows), layout="constrained", **options
    )
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def show(title: str, table: object) -> None:
    text = table.to_string(float_format="{:.4g}".format) if type(table) is pd.DataFrame else table
    print(f"\n## {title}\n{text}", flush=True)
