"""The report's tables, as plain text for the template to escape."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from popdyn.analysis.compare import CRITERIA, compare
from popdyn.reporting.naming import by_data, union
from popdyn.reporting.page.evidence import RESPONSE_CELLS, Evidence
from popdyn.reporting.plot.response import axis_labels
from popdyn.results.fit import Fit
from popdyn.results.numbers import MISSING, format_interval, format_number, format_percent
from popdyn.results.summary import estimate_table, headlines


class Cell(NamedTuple):
    text: str
    detail: str = ""  # set smaller, in grey


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()


class Spread(NamedTuple):
    summary: str
    table: Table | None


def spread(evidence: dict[str, Evidence]) -> Spread:
    found = {label: each.variability for label, each in evidence.items()}
    if not (names := union(table.index for table in found.values())):
        return Spread(
            "No parameter was allowed to differ between cells, so the traces differ by chance "
            "alone. To measure a difference, let a parameter vary with with_spread.",
            None,
        )
    several, rows = len(found) > 1, []
    for name in names:
        having = {label: table.loc[name] for label, table in found.items() if name in table.index}
        for place, (label, row) in enumerate(having.items()):
            first = [Cell("" if place else name), *[_label(label, evidence[label].fit)] * several]
            rows.append([*first, *_spread_cells(row)])
    header = ["parameter", *["fit"] * several, "CV", "fold range", "95% of cells", "median"]
    note = (
        "CV is the standard deviation between cells over the mean, with its 95% interval in grey. "
        "The fold range is the ratio of the two values between which 95% of cells lie. Both "
        "describe the fitted population, not the scatter of the measurements."
    )
    return Spread(_in_words(evidence), Table("", header, rows, [note]))


def estimates(fit: Fit) -> Table:
    header, *rows = estimate_table(fit)
    notes = [line.replace("   ", "; ") for line in headlines(fit)[1:]]
    return Table("", header, [list(map(Cell, row)) for row in rows], notes)


def side_by_side(fits: dict[str, Fit]) -> list[Table]:
    """The estimates, and a ranking for each set of data that has several likelihoods."""
    if len(fits) < 2:
        return []
    shown = {label: {row[0]: row for row in estimate_table(fit)[1:]} for label, fit in fits.items()}
    names = [
        name for name in union(shown.values()) if not name.startswith(("cov(", "mean(", "cv("))
    ]
    names.sort(key=lambda name: (name.startswith("corr("), name.startswith("var(")))
    rows = [
        [Cell(name), *(Cell(*x[name][1:4:2]) if name in x else Cell("") for x in shown.values())]
        for name in names
    ]
    header = ["", *(" ".join(_label(label, fit)).strip() for label, fit in fits.items())]
    note = (
        "Each estimate has its 95% interval in grey. A parameter's estimate is its median over "
        "cells; var and corr are the variance and correlation between cells, on the scale on "
        "which the parameter varies."
    )
    found = [Table("", header, rows, [note])]
    for group in by_data(fits):
        ranking = compare(*group.values(), labels=list(group))
        if criteria := [name for name in CRITERIA if name in ranking.index]:
            rows = [
                [Cell(name), *(_criterion(name, ranking.loc[name, label]) for label in group)]
                for name in criteria
            ]
            notes = ["The fit with a ΔAIC or ΔBIC of zero is preferred.", *ranking.notes]
            found.append(Table("Which model do the data prefer?", ["", *group], rows, notes))
    return found


class Responses(NamedTuple):
    tables: list[Table]
    omissions: list[str]


def responses(evidence: dict[str, Evidence]) -> Responses:
    tables = []
    for column in (columns := union(each.responses for each in evidence.values())):
        having = {label: each for label, each in evidence.items() if column in each.responses}
        labels = axis_labels(next(iter(having.values())).fit, column)
        rows = [
            [Cell(words), *(_quantiles(x.responses[column][name]) for x in having.values())]
            for name, words in labels.items()
            if any(np.isfinite(x.responses[column][name]).any() for x in having.values())
        ]
        note = (
            f"The median of {RESPONSE_CELLS:,} cells drawn from each fit without noise, with the "
            "range of the middle 90% in grey. The amplitude is the largest departure from the "
            "level at time 0, and the duration is the time spent beyond half of it. ∞ stands for "
            "a cell that has no peak, or does not return."
        )
        notes = [note, *(f"{label}: {text}" for label, x in having.items() for text in x.cautions)]
        if rows:
            tables.append(Table(column * (len(columns) > 1), ["", *having], rows, notes))
    omissions = [
        f"{label}: {each.refusals.get('responses', 'the fit did not converge.')}"
        for label, each in evidence.items()
        if len(each.responses) < len(each.fit.model.observations)
    ]
    return Responses(tables, omissions)


def _label(label: str, fit: Fit) -> Cell:
    return Cell(label, "" if fit.converged else "(not converged)")


def _spread_cells(row: pd.Series) -> list[Cell]:
    if math.isnan(row["cv"]):
        cv = Cell(f"SD {format_number(row['sd'])}")
    else:
        known = not math.isnan(row["cv_upper"])
        ends = f"{_percent(row['cv_lower'])} to {_percent(row['cv_upper'])}" if known else ""
        cv = Cell(_percent(row["cv"]), ends)
    central = Cell(format_interval(row["low"], row["high"]))
    return [cv, Cell(_fold(row["fold"])), central, Cell(format_number(row["median"]))]


def _percent(fraction: float) -> str:
    if fraction >= 100:
        return "over 10,000%"
    return f"{100 * fraction:.1f}%" if 0 < fraction < 0.095 else format_percent(fraction)


def _fold(ratio: float) -> str:
    if math.isnan(ratio):
        return MISSING
    if ratio > 1e6:
        return "over a million-fold"
    return f"{ratio:.1f}-fold" if ratio < 9.95 else f"{float(f'{ratio:.2g}'):,.0f}-fold"


def _in_words(evidence: dict[str, Evidence]) -> str:
    """From the first fit that converged, and by mixed effects if there is one."""
    usable = [x for x in evidence.items() if x[1].fit.converged and len(x[1].variability)]
    if not usable:
        return "No fit of the differences converged, so these are only where the method stopped."
    label, best = min(usable, key=lambda item: item[1].fit.method == "STS")
    table = best.variability.dropna(subset="cv").sort_values("cv", kind="stable")
    derived = [each.name for each in best.fit.model.derived_quantities]
    if not ((table := table.drop(derived, errors="ignore"))["cv"] > 0).any():
        return ""
    most, least = table.iloc[-1], table.iloc[0]
    source = f"According to {label}, cells" if len(evidence) > 1 else "Cells"
    text = (
        f"{source} differ in {most.name} with a CV of {_percent(most['cv'])}: 95% of them lie "
        f"within a range of {_fold(most['fold'])}."
    )
    if len(table) == 1:
        return text
    if len(table) == 2:
        return f"{text} In {least.name}, the CV is {_percent(least['cv'])}."
    return (
        f"{text} That is the largest CV; the smallest is {_percent(least['cv'])}, in {least.name}."
    )


def _criterion(name: str, value: float) -> Cell:
    return Cell("" if math.isnan(value) else f"{value:{CRITERIA[name]}}")


def _quantiles(values: pd.Series) -> Cell:
    if values.isna().all():
        return Cell(MISSING)
    found = np.quantile(values.dropna(), [0.5, 0.05, 0.95], method="inverted_cdf")
    median, low, high = (format_number(x).replace("inf", "∞") for x in found)
    return Cell(median, "" if low == high else f"{low} to {high}")
