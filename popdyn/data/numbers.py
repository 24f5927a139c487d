"""Numbers, and their absence, as people write them."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from popdyn.errors import DataError

# Missing in any column but the ids.
MISSING = frozenset({"", ".", "na", "n/a", "nan", "<na>", "nat", "#n/a", "#na", "#nv"})
# Missing among numbers. Among words they may be a category, such as the treatment 'none'.
MISSING_NUMBER = MISSING | {
    *("none", "null", "nil", "missing", "n.a.", "-nan", "\\n", "?", "-", "--", "---", "–", "—"),
    *("#div/0!", "#num!", "#value!", "#null!"),
}

_GROUP_MARKS = " '’\u2009"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUP_MARKS}][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return re.compile(rf"[-+−]?(?:(?:{digits})(?:[eE][-+−]?[0-9]+)?|[iI]nf(?:inity)?|INF)")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    decimal: str.maketrans(f"{decimal}−", ".-", thousands + _GROUP_MARKS)
    for decimal, thousands in (".,", ",.")
}


def is_number(text: str) -> bool:
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def proven_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some entry leaves no doubt of: '0,5' does, '1,234' does not."""
    marks = set()
    for text in texts:
        point, comma = _NUMBER["."].fullmatch(text), _NUMBER[","].fullmatch(text)
        if bool(point) != bool(comma):
            marks.add("." if point else ",")
    return marks


def parse(text: str, decimal: str) -> float | None:
    if _NUMBER[decimal].fullmatch(text) is None:
        return None
    return float(text.translate(_TO_PYTHON[decimal]))


def finite_numbers(column: np.ndarray, title: str, where: Callable[[int], str]) -> np.ndarray:
    """A column as floats, with NaN where it is missing. Text or infinity is an error."""
    if column.dtype == object:
        codes, distinct = pd.factorize(column)
        words = [text.lower() for text in distinct]
        if set(words) <= {"true", "false"}:
            return np.array([*(word == "true" for word in words), np.nan])[codes]
        culprit, problem = _why_text(distinct)
        raise DataError(f"{where(int((codes == culprit).argmax()))}: {title!r} is {problem}")
    numbers = np.asarray(column, dtype=np.float64)
    if np.isinf(numbers).any():
        i = int(np.isinf(numbers).argmax())
        raise DataError(
            f"{where(i)}: {title!r} is infinite ({numbers[i]}), often from a division by zero. "
            "Correct it, or leave it empty if it is missing."
        )
    return numbers


def _why_text(texts: Any) -> tuple[int, str]:
    """The entry that kept a column from being numbers, and what to do about it."""
    for i, text in enumerate(texts):
        if not is_number(text) and text.lower() not in MISSING_NUMBER:
            return i, (
                f"{text[:60]!r}, which is text where a number is needed. Correct it, or, if it "
                f"stands for a missing value, leave it empty or pass missing=[{text[:60]!r}]."
            )
    marked = [i for i, text in enumerate(texts) if "," in text or "." in text] or [0]
    proven = [i for i in marked if proven_marks([texts[i]])]
    if not proven:
        return marked[0], (
            f"{texts[marked[0]]!r}, in which the mark could be a decimal mark or could group "
            "thousands. Say which is the decimal mark: decimal='.' or decimal=','."
        )
    i = next((i for i in proven if parse(texts[i], ".") is None), proven[0])
    return i, (
        f"{texts[i]!r}, whose decimal mark differs from that of other entries or from decimal=. "
        "Write all numbers with the same mark."
    )
