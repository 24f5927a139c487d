"""What the caller says about a file, checked once."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from popdyn.data.headers import SECONDS, TIME_UNITS, is_id, is_time_or_frame, matching
from popdyn.errors import DataError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def listed(entries: Any) -> tuple[str, ...]:
    """None, one entry or several, as a tuple of text."""
    if entries is None:
        return ()
    return tuple(map(str, entries if isinstance(entries, list | tuple | set) else [entries]))


@dataclass(kw_only=True)
class Options:
    """The options of `read_data`, which describes them. None or empty leaves one to the file."""

    id: tuple[str, ...]
    time: str | None
    value: str | None
    layout: str | None
    sheet: tuple[str, ...]
    header_row: int | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    missing: tuple[str, ...]
    drop: tuple[str, ...]
    frame_interval: float | None
    time_unit: str | None
    time_zero: str | None
    clock: str | None
    level_column: str | None

    def __post_init__(self) -> None:
        for name in ("time", "value", "separator", "encoding", "time_zero", "level_column"):
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            single = len(self.separator) == 1 and self.separator.isascii()
            self._require("separator", single and self.separator not in '"\r\n\0', "one character")
        if self.time_unit is not None:
            self.time_unit = TIME_UNITS.get(str(self.time_unit).lower(), self.time_unit)
        self._choose("layout", "long", "wide", "rows")
        self._choose("decimal", ".", ",")
        self._choose("clock", "h:m", "m:s")
        self._choose("time_unit", *SECONDS)
        row, interval = self.header_row, self.frame_interval
        self._require("header_row", isinstance(row, Integral) and row >= 0, "a row number, or 0")
        positive = isinstance(interval, Real) and 0 < interval < math.inf
        self._require("frame_interval", positive, "a number above zero")

    def names_id(self, header: str) -> bool:
        """Whether this header may be the id column's."""
        return any(matching(name, [header]) for name in self.id) if self.id else is_id(header)

    def names_time(self, header: str) -> bool:
        """Whether this header may be the time column's."""
        return bool(matching(self.time, [header])) if self.time else is_time_or_frame(header)

    def _choose(self, name: str, *choices: str) -> None:
        self._require(name, getattr(self, name) in choices, " or ".join(map(repr, choices)))

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds and getattr(self, name) is not None:
            raise DataError(f"{name}={getattr(self, name)!r} cannot be used. Give {wanted}.")
