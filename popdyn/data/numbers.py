"""Numbers, and their absence, as people write them."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from popdyn.errors import DataError
from popdyn.messages import option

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


# What Python and pandas both read, with few enough digits before the mark to lose none.
_PLAIN = {
    mark: re.compile(rf"-?(?:0|[1-9][0-9]{{0,14}})(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?")
    for mark in ".,"
}
_DIGITS_ALIKE = str.maketrans("23456789", "1" * 8)
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")


def is_number(text: str) -> bool:
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def proven_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some entry leaves no doubt of: '0,5' does, '1,234' does not."""
    marks = set()
    # Entries that differ only in their digits prove the same, so few are left to look at.
    for text in set("\0".join(texts).translate(_DIGITS_ALIKE).split("\0")):
        point, comma = _NUMBER["."].fullmatch(text), _NUMBER[","].fullmatch(text)
        if bool(point) != bool(comma):
            marks.add("." if point else ",")
    return marks


def parse(text: str, decimal: str) -> float | None:
    if _NUMBER[decimal].fullmatch(text) is None:
        return None
    return float(text.translate(_TO_PYTHON[decimal]))


def are_plain_numbers(texts: Iterable[str], decimal: str) -> bool:
    return all(map(_PLAIN[decimal].fullmatch, texts))


def parse_all(texts: list[str], decimal: str) -> np.ndarray | None:
    """Numbers, as integers if all are written so; None if any text is no number."""
    if all(map(_WHOLE.fullmatch, texts)):
        return np.array(texts, dtype=object).astype(np.int64)
    if not all(map(_NUMBER[decimal].fullmatch, texts)):
        return None
    return np.array("\n".join(texts).translate(_TO_PYTHON[decimal]).split(), dtype=np.float64)


def spelling(text: str, decimal: str) -> str | None:
    """A number's own digits, whatever its marks. Programs write 7 as 7.0, so those are one."""
    if _NUMBER[decimal].fullmatch(text) is None:
        return None
    return re.sub(r"\.0*$", "", text.translate(_TO_PYTHON[decimal])).removeprefix("+")


def equal_as_numbers(spellings: Iterable[str]) -> tuple[str, str] | None:
    """Two spellings of one number, if there are any."""
    seen: dict[float, str] = {}
    for text in sorted(set(spellings) - {"-0"}):
        if (other := seen.setdefault(float(text), text)) != text:
            return other, text
    return None


def finite_numbers(column: np.ndarray, title: str, where: Callable[[int], str]) -> np.ndarray:
    """A column as floats, with NaN where it is missing. Text or infinity is an error."""
    if column.dtype == object:
        codes, distinct = pd.factorize(column)
        words = [text.lower() for text in distinct]
        if set(words) <= {"true", "false"}:
            return np.array([*(word == "true" for word in words), np.nan])[codes]
        if all(spelling(text, ".") == text for text in distinct) and equal_as_numbers(distinct):
            # Labels such as 0.5 and 0.50, which were kept apart as text.
            return finite_numbers(np.array([*distinct, np.nan], dtype=float)[codes], title, where)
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
                "stands for a missing value, leave it empty or pass "
                f"{option('missing', [text[:60]])}."
            )
    marked = [i for i, text in enumerate(texts) if "," in text or "." in text] or [0]
    proven = [i for i in marked if proven_marks([texts[i]])]
    if not proven:
        return marked[0], (
            f"{texts[marked[0]]!r}, in which the mark could be a decimal mark or could group "
            f"thousands. Say which is the decimal mark: {option('decimal', '.')} or "
            f"{option('decimal', ',')}."
        )
    i = next((i for i in proven if parse(texts[i], ".") is None), proven[0])
    return i, (
        f"{texts[i]!r}, whose decimal mark differs from that of other entries or from "
        f"{option('decimal')}. Write all numbers with the same mark."
    )
