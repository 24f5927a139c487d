"""How options are declared, and the small notations that their values are written in."""

import math
from collections.abc import Callable
from dataclasses import field
from decimal import Decimal
from typing import Any

import typer

from popdyn.errors import ModelError

_MOST_TIMES = 1_000_000


Entries = list[str] | None  # an option that may be repeated


def option(metavar: str, text: str, *flags: str, heading: str | None = None) -> Any:
    """An option with its value's name and its help. By default its flag is the argument's name."""
    return typer.Option(*flags, metavar=metavar, help=text, rich_help_panel=heading)


def options_under(heading: str) -> Callable[..., Any]:
    """Makes the fields of a dataclass of options, which `--help` lists under this heading."""

    def option_field(metavar: str, text: str, *flags: str, default: Any = None) -> Any:
        declared = option(metavar, text, *flags, heading=heading)
        return field(default=default, metadata={"option": declared})

    return option_field


def names(entries: Entries) -> list[str]:
    """Names given one an option, or several with commas between."""
    return [name.strip() for entry in entries or () for name in entry.split(",") if name.strip()]


def pairs(entries: Entries, flag: str, alone: bool = False) -> dict[str, str | None]:
    """Each NAME=VALUE of a repeated option. A name may stand `alone`, and then has None."""
    found: dict[str, str | None] = {}
    for entry in entries or ():
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not name or not (equals or alone):
            raise ModelError(f"{flag} was given {entry!r}. Write it as {flag} NAME=VALUE.")
        if name in found:
            raise ModelError(f"{flag} was given {name!r} twice. Give it once.")
        found[name] = value if equals else None
    return found


def number(text: str | None, place: str) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ModelError(
            f"{place} is {text!r}. Give one finite number with a decimal point, such as 0.3."
        )
    return value


def constants(entries: Entries) -> dict[str, float | str]:
    """The values of `--covariate`: numbers, or else the names of levels."""
    found: dict[str, float | str] = {}
    for name, text in pairs(entries, "--covariate").items():
        try:
            found[name] = float(text or "")
        except ValueError:
            found[name] = text or ""
    return found


def times(text: str) -> list[float]:
    """Times and ranges START:STOP:STEP, with commas between. A range includes its STOP."""
    found: list[float] = []
    for part in text.split(","):
        # In decimal, so that 0:1:0.1 ends on 1 and holds 0.3, not 0.30000000000000004.
        given = [Decimal(repr(number(x, "An entry of --times"))) for x in part.split(":")]
        start, stop, step = given if len(given) == 3 else (given[0], given[0], Decimal(1))
        if len(given) not in (1, 3) or step <= 0 or stop < start:
            raise ModelError(
                f"--times has {part!r}. Give START:STOP:STEP with a step above zero and STOP not "
                "before START, such as 0:600:60, or a list such as 0,5,15,60."
            )
        count = int((stop - start) / step) + 1
        if len(found) + count > _MOST_TIMES:
            raise ModelError(f"--times has over {_MOST_TIMES:,} times. Give a longer step.")
        found += [float(start + i * step) for i in range(count)]
    return found
