import random
from fractions import Fraction

import pytest

from popdyn.data.numbers import is_number, parse, parse_all, proven_marks, spelling


@pytest.mark.parametrize("decimal", ".,")
def test_any_way_of_writing_a_number_gives_the_nearest_float(decimal):
    rng = random.Random(1)
    for _ in range(3000):
        whole, places = rng.randrange(10 ** rng.randint(1, 22)), rng.choice([0, 1, 3, 18])
        part, power = rng.randrange(10**places), rng.choice([0, 0, 7, -30])
        grouping = rng.choice(["", " ", "'", "’", "," if decimal == "." else "."])
        sign = rng.choice(["", "+", "-", "−"])
        text = sign + f"{whole:_}".replace("_", grouping)
        text += f"{decimal}{part:0{places}}" * (places > 0) + f"E{power:+03}" * (power != 0)
        exact = (whole + Fraction(part, 10**places)) * Fraction(10) ** power
        expected = float(-exact if sign in ("-", "−") else exact)
        assert parse(text, decimal) == expected == float(parse_all([text], decimal)[0])
        assert float(spelling(text, decimal)) == expected
        assert proven_marks([text]) <= {decimal}


def test_any_text_is_a_number_in_every_way_or_in_none():
    rng = random.Random(2)
    numbers = 0
    for _ in range(10_000):
        text = "".join(rng.choices("0011223456789..,,+-−eE '_xinf٣²\n\0", k=rng.randint(1, 7)))
        readings = {mark: parse(text, mark) for mark in ".,"}
        assert is_number(text) == (set(readings.values()) != {None})
        for mark, number in readings.items():
            together = parse_all(["1", text], mark)
            assert number == (None if together is None else together[1])
        if readings["."] is not None and not set(text) & set(", '−"):
            assert readings["."] == float(text)
            numbers += 1
    assert numbers > 500


@pytest.mark.parametrize("text", ["1,23,456", "0,123,456", "12 34", "1_000", "0x1F", "1e", "1-2"])
def test_near_misses_are_no_numbers(text):
    assert not is_number(text)


@pytest.mark.parametrize("piece", ["1", "1,000", "1 ", ".", "1e"])
def test_a_megabyte_of_near_numbers_is_no_number(piece):
    assert not is_number(piece * (1_000_000 // len(piece)) + "x")
