"""Times as numbers: from numbers, frames, numbers with a unit, clock times, durations or dates."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from popdyn.data.headers import SECONDS, TIME_UNITS, is_frame, split_unit, time_unit_of
from popdyn.data.labels import objects
from popdyn.data.numbers import finite_numbers, is_number, parse
from popdyn.data.table import Table
from popdyn.errors import DataError

_CLOCK = re.compile(
    r"(?:(?P<days>-?[0-9]{1,6}) days?,? \+?)?(?P<minus>[-−])?"
    r"(?P<parts>[0-9]{1,9}(?::[0-5]?[0-9]){1,2}(?:[.,][0-9]+)?) ?(?P<half>[ap]m)?",
    re.IGNORECASE | re.ASCII,
)
_WITH_UNIT = re.compile(
    r"(?:(?P<prefix>time|t|frame)[ _=]*)?(?P<number>[-+−]?[.,]?[0-9][0-9.,]*(?:[ '][0-9][0-9.,]*)*"
    r"(?:e[-+]?[0-9]+)?)"
    rf"[ _]*\(?(?P<unit>{'|'.join(TIME_UNITS)})?\)?",
    re.IGNORECASE | re.ASCII,
)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_LOCAL_DATE = re.compile(r"[0-9]{1,4}[./-][0-9]{1,2}[./-][0-9]{1,4}\b")
_HOUR, _DAY = SECONDS["h"], SECONDS["d"]


def is_time(text: str) -> bool:
    """Whether a header is itself a time, as in a table with a row a cell."""
    return is_number(text) or any(
        (_CLOCK.fullmatch(text), _WITH_UNIT.fullmatch(text), _DATE.match(text))
    )


@dataclass
class TimeReader:
    """Reads the times of one table. `title` ends as their label, with the unit that they have."""

    table: Table
    title: str
    where: Callable[[int], str]

    def read(self, column: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """`cells` tells whose each time is, since only one cell's rows show a midnight."""
        if (missing := pd.isna(column)).any():
            raise DataError(
                f"{self.where(int(missing.argmax()))}: {self.title!r} is missing. "
                "Give every row its time, or delete the row."
            )
        if column.dtype != object:
            return self._from_numbers(finite_numbers(column, self.title, self.where))
        codes, texts = pd.factorize(column)
        if _CLOCK.fullmatch(texts[0]):
            return self._in_unit(self._from_clock(self._each(self._seconds, codes, texts), cells))
        if _DATE.match(texts[0]):
            return self._in_unit(self._from_dates(self._each(_timestamp, codes, texts), column))
        if _LOCAL_DATE.match(texts[0]) and not is_number(texts[0]):
            raise DataError(
                f"{self.where(0)}: the date {texts[0]!r} could start with the day or the month. "
                "Write dates as 2024-01-31 14:05:00, or give the time since the start."
            )
        found = [_WITH_UNIT.fullmatch(text) for text in texts]
        if (parts := [part for part in found if part]) and len(parts) == len(found):
            numbers = self._from_units(parts)
            if numbers is not None:
                return self._from_numbers(finite_numbers(numbers[codes], self.title, self.where))
        elif parts:  # blame the entry that is no time at all
            column = objects([None if p else t for p, t in zip(found, texts, strict=True)])[codes]
        finite_numbers(column, self.title, self.where)
        raise DataError(f"{self.where(0)}: {texts[0]!r} is not a time. Name the times with time=.")

    def _each(
        self, convert: Callable[[str], float | None], codes: np.ndarray, texts: np.ndarray
    ) -> np.ndarray:
        numbers = [convert(text) for text in texts]
        if None in numbers:
            odd = numbers.index(None)
            raise DataError(
                f"{self.where(int((codes == odd).argmax()))}: {texts[odd][:60]!r} cannot be read "
                "as a time. Write all times alike, as 00:02:30 or as 2024-01-31 14:05:00."
            )
        return np.array(numbers)[codes]

    def _from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        options = self.table.options
        if options.time_zero is not None:
            zero = numbers.min() if options.time_zero == "first" else parse(options.time_zero, ".")
            numbers = numbers - self._checked_zero(zero, "a number")
            self.table.notes.append(f"Times count from {zero:g} in {self.title!r}.")
        if options.frame_interval is None:
            if is_frame(self.title) and options.time is None:
                raise DataError(
                    f"{self.table.name}: {self.title!r} numbers the frames, and no column gives "
                    "their times. Pass frame_interval=, the time from one frame to the next, or "
                    "frame_interval=1 to measure time in frames."
                )
            return self._converted(numbers)
        if (fractional := numbers != np.round(numbers)).any():
            raise DataError(
                f"{self.where(int(fractional.argmax()))}: {self.title!r} is not a whole number, so "
                "it is no frame number. Leave out frame_interval=, or name the frames with time=."
            )
        self.table.notes.append(f"Time is {self.title!r} times {options.frame_interval:g}.")
        self.title = f"Time ({options.time_unit})" if options.time_unit else "Time"
        # Rounded so that frame 3 at 0.1 falls on a switch at 0.3, as the time typed out would.
        codes, distinct = pd.factorize(numbers * options.frame_interval)
        times = np.array([float(f"{time:.15g}") for time in distinct])[codes]
        return finite_numbers(times, self.title, self.where)

    def _converted(self, numbers: np.ndarray) -> np.ndarray:
        given, wanted = time_unit_of(self.title), self.table.options.time_unit
        if wanted is None or wanted == given:
            return numbers
        if given is not None:
            self.table.notes.append(f"Times were converted from {given} to {wanted}.")
            numbers = numbers * SECONDS[given] / SECONDS[wanted]
        elif split_unit(self.title)[1]:
            raise DataError(
                f"{self.table.name}: the unit of {self.title!r} is unknown, so it cannot be "
                f"converted to {wanted}. Correct the header, or leave out time_unit=."
            )
        self.title = f"Time ({wanted})"
        return finite_numbers(numbers, self.title, self.where)

    def _from_units(self, parts: list[re.Match[str]]) -> np.ndarray | None:
        """Entries such as '5 min', 't=30' or 'frame 2'."""
        decimal = self.table.decimal_for([part["number"] for part in parts])
        numbers = [parse(part["number"], decimal) if decimal else None for part in parts]
        if None in numbers:
            return None
        if any((part["prefix"] or "").lower() == "frame" for part in parts):
            self.title = "Frame"
        units = [TIME_UNITS.get((part["unit"] or "").lower(), "") for part in parts]
        if not any(units):
            return np.array(numbers)
        if any(number and not unit for number, unit in zip(numbers, units, strict=True)):
            return None
        smallest = min(filter(None, units), key=SECONDS.__getitem__)
        self.title = f"Time ({smallest})"
        return np.array(numbers) * [SECONDS[unit or smallest] / SECONDS[smallest] for unit in units]

    def _seconds(self, text: str) -> float | None:
        if (found := _CLOCK.fullmatch(text)) is None:
            return None
        parts = [float(part) for part in found["parts"].replace(",", ".").split(":")]
        if len(parts) == 2:
            by_hours = found["half"] or self._clock(text) == "h:m"
            parts = [*parts, 0.0] if by_hours else [0.0, *parts]
        if found["half"]:
            parts[0] = parts[0] % 12 + 12 * (found["half"].lower() == "pm")
        seconds = parts[0] * _HOUR + parts[1] * 60 + parts[2]
        return int(found["days"] or 0) * _DAY + (-seconds if found["minus"] else seconds)

    def _clock(self, example: str) -> str:
        stated = re.fullmatch(r"([hm])[a-z]*:[a-z]+", split_unit(self.title)[1].lower())
        if clock := self.table.options.clock or (stated and {"h": "h:m", "m": "m:s"}[stated[1]]):
            return clock
        raise DataError(
            f"{self.table.name}: the time {example!r} could be hours and minutes, or minutes and "
            "seconds. Say which with clock='h:m' or clock='m:s'."
        )

    def _from_clock(self, seconds: np.ndarray, cells: np.ndarray) -> np.ndarray:
        zero = self.table.options.time_zero
        within_a_day = seconds.min() >= 0 and seconds.max() < _DAY
        distinct, days = np.sort(pd.unique(seconds)), np.zeros(len(seconds))
        if within_a_day and distinct[-1] - distinct[0] >= _DAY / 2:
            days = _midnights_passed(seconds, cells)
        if zero is None:
            step = np.median(np.diff(distinct)) if len(distinct) > 1 else 0
            if days.any() or (within_a_day and distinct[0] >= _HOUR and distinct[0] > 2 * step):
                raise DataError(
                    f"{self.where(0)}: {self.title!r} could be the time of day or the time since "
                    "the start. Say when time is zero: time_zero='first' for the first frame, a "
                    "time of day such as time_zero='14:05:00', or '00:00:00' for durations."
                )
            return seconds
        if days.any():
            # A cell that appears after midnight belongs to the next day, if that much is certain.
            dawn = distinct[np.diff(distinct).argmax() + 1]
            next_day = seconds < dawn
            if (days > next_day).any() and len(np.unique(seconds[_firsts(cells)])) > 1:
                raise DataError(
                    f"{self.table.name}: the clock runs for over a day and cells start at "
                    "different times, so their days are unknown. Write times as 2024-01-31 14:05."
                )
            seconds = seconds + _DAY * (days if (days > next_day).any() else next_day)
            self.table.notes.append("The clock passes midnight; later times are on the next day.")
        start = seconds.min() if zero == "first" else self._seconds(zero)
        start = self._checked_zero(start, "a time such as '14:05:00'")
        if days.any() and start < seconds.min() and start + _DAY <= seconds.max():
            start += _DAY
        self.table.notes.append(f"Times count from {'the first' if zero == 'first' else zero}.")
        return seconds - start

    def _from_dates(self, seconds: np.ndarray, texts: np.ndarray) -> np.ndarray:
        zero = self.table.options.time_zero
        zero = texts[seconds.argmin()] if zero in (None, "first") else zero
        start = self._checked_zero(_timestamp(str(zero)), "a date such as '2024-01-31 14:05:00'")
        self.table.notes.append(f"Times count from {zero}; time_zero= sets another start.")
        return np.round(seconds - start, 6)

    def _checked_zero(self, zero: float | None, wanted: str) -> float:
        if zero is None or not np.isfinite(zero):
            raise DataError(
                f"{self.table.name}: time_zero={self.table.options.time_zero!r} is not written "
                f"like the times in {self.title!r}. Give 'first' or {wanted}."
            )
        return zero

    def _in_unit(self, seconds: np.ndarray) -> np.ndarray:
        unit = self.table.options.time_unit or time_unit_of(self.title) or "s"
        self.table.notes.append(f"{self.title!r} was read in {unit}; time_unit= sets another unit.")
        self.title = f"Time ({unit})"
        return seconds / SECONDS[unit]


def _timestamp(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    # Not this computer's zone, which would make the result depend on where it is read.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _firsts(cells: np.ndarray) -> np.ndarray:
    return np.unique(cells, return_index=True)[1]


def _midnights_passed(seconds: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each row, how often its cell's clock has fallen back, if it only ever does by a night."""
    steps = pd.Series(seconds).groupby(cells).diff()
    falls = steps < 0
    if (steps[falls] > -_DAY / 2).any():
        return np.zeros(len(seconds))  # the rows are not in order of time
    return falls.groupby(cells).cumsum().to_numpy()
