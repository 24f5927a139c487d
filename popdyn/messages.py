"""Errors, warnings and notes whose advice can be worded for Python or for the command line.

A message is written as an f-string, with a term wherever it names something to set or call:

    DataError(f"{path} has two columns of times. Say which, as in {option('time', header)}.")

It reads as Python's wording, and keeps each term as data for other readers. Python has no template
strings before 3.14, so a term travels through the f-string as JSON between two code points that
Unicode reserves for a program's internal use. `Message` takes it out again.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from keyword import iskeyword
from typing import Any, NamedTuple, Self

_PLACEHOLDER = re.compile('(\ufdd0\\["[ -~]*\\]\ufdd1)')
# Characters that steer a terminal, or the direction of text. A line break is left alone.
_CONTROL = re.compile("[\\x00-\\x09\\x0b-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]")


def printable(text: str) -> str:
    """The text with its control characters spelt out, as a file's contents may hold any."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class Term(NamedTuple):
    """Something that a message tells its reader to set or to call."""

    kind: str  # the function below that made it
    python: str
    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"\ufdd0{json.dumps(self, default=str)}\ufdd1"


def option(name: str, value: Any = None, of: str = "") -> str:
    """An argument of `read_data` or of an analysis: `time='t'`. With `of`, `FOCE(starts=10)`."""
    python = f"{name}={_literal(value)}"
    return str(Term("option", f"{of}({python})" if of else python, name, value))


def as_given(name: str, value: object) -> str:
    """An argument that is refused, whatever its type: `min_frames=2.0`."""
    return str(Term("option", f"{name}={value!r}", name, str(value)))


def model_option(name: str, value: Any = None) -> str:
    """An option of a ready model: `offset=True`."""
    return str(Term("model_option", f"{name}={_literal(value)}", name, value))


def call(name: str, subject: str | None = None) -> str:
    """A function or method by name, or applied to a subject: `with_spread(k=None)`."""
    if subject is None:
        python = name
    elif name == "with_blocks":
        python = f"{name}({subject!r})"
    else:
        value = "None" if name == "with_spread" else "..."
        plain = subject.isidentifier() and not iskeyword(subject)
        python = f"{name}({subject}={value})" if plain else f"{name}(**{{{subject!r}: {value}}})"
    return str(Term("call", python, name, subject))


def either(python: str, elsewhere: str = "") -> str:
    """Words for those who use Python, and words for those who do not: by default none."""
    return str(Term("either", python, "", elsewhere))


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return repr(str(value))
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _read_term(placeholder: str) -> Term | str:
    """A user's text, such as a header, may look like a term. It must not break the message."""
    try:
        kind, python, name, value = json.loads(placeholder[1:-1])
        return Term(kind, printable(python), printable(name), value)
    except (ValueError, TypeError, RecursionError):
        return placeholder


class Message(str):
    """Text that reads as Python's wording, and whose `parts` are plain text and terms in turn."""

    parts: tuple[str | Term, ...]

    def __new__(cls, text: str) -> Self:
        pieces = enumerate(_PLACEHOLDER.split(with_terms(text)))
        parts = tuple(_read_term(piece) if k % 2 else piece for k, piece in pieces)
        self = super().__new__(cls, "".join(x.python if isinstance(x, Term) else x for x in parts))
        self.parts = parts
        return self

    def worded(self, word: Callable[[Term], str]) -> str:
        """The text, with each term in another reader's words."""
        return "".join(word(part) if isinstance(part, Term) else part for part in self.parts)


class Notice(Message):
    """A warning. As a string it is the finding and then the remedy.

    Attributes:
        kind: A short name for what is wrong, such as "undetermined".
        finding: What is wrong.
        remedy: What to do about it; it may be empty.
        subject: The names of the estimates, cells or columns that it concerns.
    """

    kind: str
    finding: Message
    remedy: Message
    subject: tuple[str, ...]

    def __new__(
        cls, kind: str, finding: str, remedy: str = "", subject: Iterable[Any] = ()
    ) -> Self:
        self = super().__new__(cls, " ".join(map(with_terms, filter(None, (finding, remedy)))))
        self.kind, self.finding, self.remedy = kind, Message(finding), Message(remedy)
        self.subject = (subject,) if isinstance(subject, str) else tuple(map(str, subject))
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, self.finding, self.remedy, self.subject


def with_terms(message: str | Exception) -> str:
    """A message or an error for use within another message. A plain f-string drops its terms."""
    text = message if isinstance(message, str) else str(message)
    return text.worded(str) if isinstance(text, Message) else text


def pack(messages: Iterable[str]) -> list[dict[str, Any]]:
    """What the messages hold beyond their text, as plain data for a saved fit."""

    def parts(text: str) -> list[Any]:
        return [x._asdict() if isinstance(x, Term) else x for x in Message(text).parts]

    return [
        {
            "kind": each.kind,
            "subject": list(each.subject),
            "finding": parts(each.finding),
            "remedy": parts(each.remedy),
        }
        if isinstance(each, Notice)
        else {"finding": parts(each)}
        for each in messages
    ]


def unpack(texts: Sequence[str], packed: Sequence[dict[str, Any]] | None) -> list[str]:
    """The messages that `pack` was given, or else the texts, as older files hold no more."""

    def joined(parts: list[Any]) -> str:
        return "".join(x if isinstance(x, str) else str(Term(**x)) for x in parts)

    messages: list[str] = [
        Notice(str(x["kind"]), joined(x["finding"]), joined(x["remedy"]), x["subject"])
        if "kind" in x
        else Message(joined(x["finding"]))
        for x in packed or ()
    ]
    return messages if messages == list(texts) else list(texts)
