"""The files that `popdyn fit` and `popdyn demo` write."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import popdyn
from popdyn.cli.output import Writer
from popdyn.errors import DataError, some

if TYPE_CHECKING:
    import pandas as pd

    from popdyn.results.fit import Fit

REPORT, FIT_FILE = "report.html", "fit.popdyn"
METHODS = ("foce", "sts", "mbi")


def table_writer(table: "pd.DataFrame", index: str | None = None) -> Writer:
    """`index` is the header of the table's index, if that is to be written."""
    from popdyn.data import write_csv

    return partial(write_csv, table.rename_axis(index), index=index is not None)


_FILES = {
    "estimates.csv": lambda fit: table_writer(fit.estimates, "name"),
    "individuals.csv": lambda fit: table_writer(fit.individuals, "id"),
    "summary.txt": lambda fit: lambda path: path.write_text(f"{fit}\n", encoding="utf-8"),
    FIT_FILE: lambda fit: fit.save,
}


def planned(folder: Path, methods: Iterable[str]) -> list[Path]:
    return [*(folder / method / name for method in methods for name in _FILES), folder / REPORT]


def table_writers(folder: Path, fits: Sequence["Fit"]) -> dict[Path, Writer]:
    return {
        folder / fit.method.lower() / name: writer(fit)
        for fit in fits
        for name, writer in _FILES.items()
    }


def writers(folder: Path, fits: Sequence["Fit"], title: str | None = None) -> dict[Path, Writer]:
    page = {folder / REPORT: lambda path: popdyn.report(*fits, path=path, title=title)}
    return table_writers(folder, fits) | page


def fit_files(path: Path) -> list[Path]:
    """The file itself, or the saved fits in a folder that `popdyn fit` wrote."""
    if not path.is_dir():
        return [path]
    places = [path / method / FIT_FILE for method in ("", *METHODS)]
    if found := [place for place in places if place.is_file()]:
        return found
    raise DataError(f"{path} holds no {FIT_FILE}. Give a folder or a file that popdyn fit wrote.")


def fit_file(path: Path) -> Path:
    first, *others = fit_files(path)
    if others:
        raise DataError(f"{path} holds several fits. Give one of: {some([first, *others])}.")
    return first
