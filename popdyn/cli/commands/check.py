"""`popdyn check`."""

from pathlib import Path
from typing import Annotated

import popdyn
from popdyn.cli import output
from popdyn.cli.data_options import DataOptions, Files
from popdyn.cli.figures import FORMATS, figure_writer
from popdyn.cli.parsing import option
from popdyn.cli.terms import in_options
from popdyn.cli.waiting import working

_FIGURE = "check.png"
_MOST_COLOURS = 8


def check(
    files: Files,
    reading: DataOptions,
    out: Annotated[
        Path, option("PATH", "The plot (.png, .pdf or .svg), or its folder.")
    ] = output.DEFAULT_FOLDER / _FIGURE,
) -> None:
    """Show how a file is read: cells, times, gaps, covariates and a plot."""
    path = out if out.suffix.lower() in FORMATS or out.is_file() else out / _FIGURE
    output.check_free([path])
    data = reading.read(files)
    print(in_options(data.summary()), end="\n\n")
    if not data.has("value"):
        print("A ready model needs to know which column is the measurement: give --value COLUMN.")
    column = reading.level_column or ("file" if len(files) > 1 else "sheet")
    coloured = data.has(column) and len(set(data.labels(column))) <= _MOST_COLOURS
    with working("Drawing the traces"):
        draw = figure_writer(lambda: popdyn.plot.traces(data, by=column if coloured else None))
        output.write_together({path: draw})
    print(f"The traces are drawn in {path}.")
