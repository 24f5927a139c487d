"""Ids and categories as text, in an order that depends on nothing but that text."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\u200b\ufeff")
_DIGITS = re.compile(r"[0-9]+")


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


def in_natural_order(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Codes into names, as codes into the distinct names in natural order, and those names."""
    ordered = sorted(set(names), key=natural_key)
    rank = {name: i for i, name in enumerate(ordered)}
    return np.array([rank[name] for name in names], dtype=np.int64)[codes], objects(ordered)
