"""Numbers written with only the digits that matter."""

import math

MISSING = "-"


def format_number(value: float | None, se: float | None = None, digits: int = 3) -> str:
    """`value` down to the first uncertain digit; with no `se`, to `digits` significant ones.

    An `se` that begins with 1 or 2 keeps a second digit. Write it as `format_number(se, se)`.
    """
    if value is None or math.isnan(value):
        return MISSING
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    magnitude = _magnitude(value)
    last = magnitude - digits + 1
    if se is not None and 0 < se < math.inf:
        leading, exponent = f"{se:.1e}".split("e")
        last = int(exponent) - (float(leading) < 3)
        # Never a zero in place of a small number, nor more digits than a solver gives.
        last = min(max(last, magnitude - 7), magnitude)
    if -5 < magnitude < 7:
        return f"{value:.{max(-last, 0)}f}"
    return f"{value:.{magnitude - last}e}"


def format_interval(lower: float, upper: float, se: float | None = None) -> str:
    if math.isnan(lower) and math.isnan(upper):
        return MISSING
    return f"{format_number(lower, se)} to {format_number(upper, se)}"


def format_percent(fraction: float) -> str:
    return f"{round(100 * fraction)}%" if math.isfinite(100 * fraction) else MISSING


def _magnitude(value: float) -> int:
    return int(f"{value:.2e}".split("e")[1])
