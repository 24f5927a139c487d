"""Parsing the spellings of a date, with or without a time of day, into seconds."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from popdyn.data.times.clocks import CLOCK, DAY, HOUR, seconds_of

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?:[0-9]{4}|[0-9]{2})"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}[ .,]{1,2})?"
    r"(?P<date>[0-9]{1,4}(?:[/-]|\. ?)[0-9]{1,2}(?:[/-]|\. ?)[0-9]{1,4}\.?"
    r"|[0-9]{4}[:_][0-9]{2}[:_][0-9]{2}|(?:19|20)[0-9]{6}(?=[T_ -])"
    rf"|(?:{_DAY}|[0-9]{{4}})[ ./-]{{0,2}}{_MONTH}[ .,/-]{{0,2}}{_YEAR}"
    rf"|{_MONTH}[ ./-]{{0,2}}{_DAY}[ ,/-]{{1,2}}{_YEAR})"
    r"(?:(?:[T_ ,:-]{1,3}| at )(?P<clock>[0-9][0-9:.,]{2,20}(?: ?[ap]\.? ?m\.?)?)"
    r" ?(?:Z|UTC|GMT)?(?:(?P<hours>[-+][0-9]{2}):?(?P<minutes>[0-9]{2})?)?)?",
    re.IGNORECASE | re.ASCII,
)
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ][0-9]{2}:[0-9][-0-9:.+Z]*$)")
# C and Python print 'Wed Jan 31 14:05:00 2024'.
_YEAR_LAST = re.compile(r"(?<=[0-9]) ([0-9]{2}:[0-9]{2}:[0-9]{2}) ([0-9]{4})$")
_FIELD = re.compile(r"[0-9]+|[a-z]{3,}")
_PACKED_CLOCK = re.compile(r"([0-9]{1,2})\.?([0-9]{2})(?:\.?([0-9]{2}))?")
_ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


def is_date(text: str) -> bool:
    return _match(text) is not None


def readings(texts: Sequence[str], order: str | None) -> dict[str, np.ndarray]:
    """Seconds since 1970 under each order of day, month and year that reads the most of the texts.

    A text that is no date in that order is NaN. Without a zone, times are taken as written, so
    that they do not depend on where they are read.
    """
    if order in (None, "ymd") and all(map(_ISO.match, texts)):
        return {"ymd": _seconds(texts, "ISO8601")}
    found = [_match(text) for text in texts]
    codes, dates = pd.factorize(pd.Series([_fields(each) for each in found], dtype=object))
    clock = np.array([_time_of_day(each) for each in found])
    every = {name: _days(dates, name)[codes] + clock for name in ([order] if order else _ORDERS)}
    fewest = min(np.isnan(seconds).sum() for seconds in every.values())
    best = {name: seconds for name, seconds in every.items() if np.isnan(seconds).sum() == fewest}
    if any(_has_long_year(date) for date in dates):
        return best
    # 31/01/24 and 01/02/24 are a day apart, and not the years 2031 and 2001.
    return {name: seconds for name, seconds in best.items() if np.ptp(seconds) < 360 * DAY} or best


def as_iso(seconds: float) -> str:
    moment = np.datetime64(round(seconds * 1e6), "us")
    return str(moment).replace("T", " ").removesuffix(".000000")


def _match(text: str) -> re.Match[str] | None:
    return _DATE.fullmatch(_YEAR_LAST.sub(r" \2 \1", text))


def _fields(found: re.Match[str] | None) -> str:
    """'31 jan 2024' for '31st January, 2024'."""
    fields = _FIELD.findall(found["date"].lower()) if found else []
    if len(fields) == 1:
        fields = [fields[0][:4], fields[0][4:6], fields[0][6:]]
    return " ".join(field if field.isdigit() else field[:3] for field in fields)


def _has_long_year(date: str) -> bool:
    return any(len(field) == 4 for field in date.split())


def _days(dates: pd.Index, order: str) -> np.ndarray:
    seconds = np.full(len(dates), np.nan)
    for year in "Yy":
        for month in "mb":
            pattern = " ".join("%" + {"d": "d", "m": month, "y": year}[part] for part in order)
            fitting = [_has_long_year(date) == (year == "Y") for date in dates]
            seconds = np.where(np.isnan(seconds) & fitting, _seconds(dates, pattern), seconds)
    return seconds


def _seconds(texts: Sequence[str] | pd.Index, pattern: str) -> np.ndarray:
    moments = pd.to_datetime(list(texts), format=pattern, errors="coerce", utc=True)
    return ((moments.as_unit("us") - _EPOCH) / pd.Timedelta(1, "s").as_unit("us")).to_numpy()


def _time_of_day(found: re.Match[str] | None) -> float:
    if found is None or found["clock"] is None:
        return 0.0
    packed = _PACKED_CLOCK.fullmatch(found["clock"])
    seconds = seconds_of(
        CLOCK.fullmatch(":".join(packed.groups("0")) if packed else found["clock"])
    )
    if found["hours"]:
        minutes = int(found["hours"][0] + (found["minutes"] or "0"))
        return seconds - int(found["hours"]) * HOUR - minutes * 60
    return seconds if seconds <= DAY else np.nan
