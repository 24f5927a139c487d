"""What was skipped, merged or converted on the way from a file to the cells."""

import re
from typing import NamedTuple

from popdyn.data import Dataset
from popdyn.data.description import counted
from popdyn.results.fit import Fit

# The notes that a paper must repeat, since they change the values or which cells there are.
_PREPARATION = re.compile(
    r"left out|subtract|divided|count from|converted|time is|at times from|replicates",
    re.IGNORECASE,
)
_ADVICE = re.compile(r"; [a-z_]+= [^.]*(?=\.$)")


class Reading(NamedTuple):
    name: str
    fits: list[str]
    notes: tuple[str, ...]


def name_of(data: Dataset) -> str:
    """The file's name, or for a table that was given in memory, its size."""
    return counted(len(data.ids), "cell") if data.source == "the table" else data.source


def of_data(fits: dict[str, Fit]) -> list[Reading]:
    found: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for label, fit in fits.items():
        notes = fit.data.notes
        if missing := fit.record.get("missing"):
            notes += (f"Skipped as missing: {counted(missing, 'value')}.",)
        if notes:
            found.setdefault((fit.data.source, notes), []).append(label)
    return [Reading(name, labels, notes) for (name, notes), labels in found.items()]


def preparation(data: Dataset) -> list[str]:
    return [_ADVICE.sub("", note) for note in data.notes if _PREPARATION.search(note)]
