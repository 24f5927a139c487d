"""A dataset's notes, which say how its files were read."""

from collections.abc import Callable

from popdyn.messages import Message, Notice, printable, with_terms

PREPARATION = "preparation"


def preparation(step: str, advice: str = "") -> Notice:
    """A note that a paper must repeat, since the step changes the values or the set of cells."""
    return Notice(PREPARATION, step, advice)


def from_source(source: str, note: str) -> Message:
    return _changed(note, lambda text: f"{source}: {text}")


def finished(note: str) -> Message:
    """The note as a dataset holds it: safe to print, whatever the file held."""
    return _changed(note, printable)


def _changed(note: str, change: Callable[[str], str]) -> Message:
    if isinstance(note, Notice):
        return Notice(note.kind, change(with_terms(note.finding)), note.remedy)
    return Message(change(with_terms(note)))
