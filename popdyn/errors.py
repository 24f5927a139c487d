"""The two errors that bad input raises. Each message names the place, the cause and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

from popdyn.messages import Message, printable, with_terms


class _InputError(ValueError):
    def __init__(self, message: str = "") -> None:
        super().__init__(Message(printable(with_terms(message))))

    def __str__(self) -> Message:
        return Message(self.args[0])


class DataError(_InputError):
    """A file or table cannot be used as it is."""


class ModelError(_InputError):
    """A model, or a setting given with it, cannot be used as it is."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the known ones."""
    choices = [str(choice) for choice in known]
    close = get_close_matches(str(name), choices, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {some(choices, 20)}." if choices else "There are none."


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
