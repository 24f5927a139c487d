"""`popdyn report`."""

from pathlib import Path
from typing import Annotated

import typer

import popdyn
from popdyn.cli import output
from popdyn.cli.fit_folder import REPORT, fit_files
from popdyn.cli.waiting import working


def report(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FIT...", help="Saved fits, or folders that `popdyn fit` wrote."),
    ],
    out: Annotated[
        Path, typer.Option("--out", metavar="PATH", help="The .html file to write, or its folder.")
    ] = Path(REPORT),
    title: Annotated[
        str | None, typer.Option("--title", metavar="TEXT", help="The page's heading.")
    ] = None,
) -> None:
    """Write one HTML page on saved fits, side by side."""
    page = out if out.suffix.lower() in (".html", ".htm") or out.is_file() else out / REPORT
    output.check_free([page])
    with working("Writing the report"):
        fits = [popdyn.load(file) for path in paths for file in fit_files(path)]
        output.write_together({page: lambda path: popdyn.report(*fits, path=path, title=title)})
    print(f"Open {page} in a browser.")
