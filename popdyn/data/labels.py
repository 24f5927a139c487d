"""Ids and categories as text, in an order that depends on nothing but that text."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\u200b\ufeff")
_NOT_PLAIN = re.compile(r"[^!-&(-~]")  # spaces, apostrophes, and anything outside ASCII
_DIGITS = re.compile(r"[0-9]+")
# What a spreadsheet would run as a formula. Apostrophes in front count too, so that taking one
# off undoes putting one on.
FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def as_text(entry: Any) -> str:
    """One entry as a label: 1, 1.0 and ' 1' are all '1'."""
    if isinstance(entry, float | np.floating) and float(entry).is_integer():
        return str(int(entry))
    return tidy(str(entry))


def tidy(text: str) -> str:
    """Text without the differences that cannot be seen: padding, kinds of space, loose accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return text.strip()


def unprotect(text: str) -> str:
    """Text as it was before `write_csv` protected it."""
    return text[1:].strip() if text.startswith("'") and FORMULA.match(text) else text


def are_plain(entries: list[Any]) -> bool:
    """Whether all entries are text that needs no tidying. One search spares a call for each."""
    return set(map(type, entries)) == {str} and _NOT_PLAIN.search("".join(entries)) is None


def objects(entries: Any) -> np.ndarray:
    """A one-dimensional array of Python objects, which numpy's own text type would truncate."""
    return np.fromiter(entries, dtype=object, count=len(entries))


def as_labels(column: np.ndarray) -> np.ndarray:
    """A column as text, with None where it is missing."""
    codes, distinct = pd.factorize(column)
    return objects([*map(as_text, distinct.tolist()), None])[codes]


def natural_key(text: str) -> tuple[str, str]:
    """Sorts 'c2' before 'c10': each run of digits is led by its length."""

    def by_length(run: re.Match[str]) -> str:
        digits = run[0].lstrip("0")
        return f"0{chr(len(digits) % 0xD000)}{digits}"

    return _DIGITS.sub(by_length, text), text


def natural_order(names: list[str]) -> np.ndarray:
    """The positions of some distinct names, in natural order."""
    stem = names[0].rstrip("0123456789")
    # Most ids are one stem and a number, and that number is their key.
    if all(map(re.compile(rf"{re.escape(stem)}(?:0|[1-9][0-9]{{0,17}})").fullmatch, names)):
        return np.argsort([int(name.removeprefix(stem)) for name in names])
    return np.array(sorted(range(len(names)), key=lambda i: natural_key(names[i])))
