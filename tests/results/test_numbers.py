import math

import numpy as np
import pytest

from popdyn.results.numbers import format_interval, format_number, format_percent


@pytest.mark.parametrize(
    ("value", "se", "text"),
    [
        (512.34, 17.2, "512"),
        (0.031012, 0.00041, "0.0310"),
        (21.34, 0.52, "21.3"),
        (0.04217, 0.0101, "0.042"),
        (3.14159e-9, 4e-11, "3.14e-09"),
        (2.5e12, 4e11, "2.5e+12"),
        (-0.004, 0.5, "-0.004"),
        (0.123456, None, "0.123"),
        (0.99996, math.nan, "1.00"),
        (-0.0, 1, "0"),
        (math.inf, 1, "inf"),
        (math.nan, 1, "-"),
        (None, None, "-"),
    ],
)
def test_only_the_digits_that_matter(value, se, text):
    assert format_number(value, se) == text


def test_rounding_never_moves_a_value_by_a_fifth_of_its_error():
    rng = np.random.default_rng(1)
    for value in rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-12, 12, 2000):
        se = abs(value) * 10 ** rng.uniform(-6, 2)
        assert abs(float(format_number(value, se)) - value) < se / 5


def test_intervals_and_percentages():
    assert format_interval(480.2, 546.4, 17) == "480 to 546"
    assert format_interval(math.nan, math.nan) == format_percent(math.nan) == "-"
    assert (format_percent(0.021), format_percent(-0.001)) == ("2%", "0%")
