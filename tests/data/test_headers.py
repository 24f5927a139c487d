import random
import tracemalloc

import pandas as pd

from popdyn import DataError
from popdyn.data import read_data
from popdyn.data.headers import matching, split_unit, time_unit_of

PARTS = [
    *("id", "cell", "Track", "time", "t", "Frame", "well", "Mean", "Area", "SD", "bg", "GFP"),
    *("min", "1", "2", "10", " ", "_", ".", "-", "(", ")", "[", "]", "#", "/", "µ", "İ", "²", "\0"),
]


def test_case_padding_and_units():
    assert split_unit(" Time (min) ") == ("Time", "min")
    assert time_unit_of("elapsed_time_hours") == "h"
    assert matching("gfp", ["GFP (a.u.)", "GFP2"]) == ["GFP (a.u.)"]


def header(rng):
    text = "".join(rng.choices(PARTS, k=rng.randint(1, 4)))
    # A pattern that backtracks would not finish on a long run of one part.
    return text + rng.choice(PARTS) * 20_000 + "x" if rng.random() < 0.02 else text


def test_any_headers_give_the_table_or_a_data_error():
    rng, read = random.Random(0), 0
    columns = [[3.5, 9.25, 4.75], [20.5, 11.25, 70.5], [15.5, 81.5, 33.25], [7.75, 1.5, 2.25]]
    tracemalloc.start()
    try:
        for _ in range(150):
            keys = rng.choice([{"time": [0, 1, 3]}, {"id": [1, 1, 1], "time": [0, 1, 3]}])
            table = pd.DataFrame({header(rng): column for column in columns} | keys)
            try:
                data = read_data(table)
            except DataError:
                continue
            read += 1
            rows = {time: row for time, *row in zip([0, 1, 3], *columns, strict=True)}
            assert set(data.times) == set(rows)
            for column in data.columns.values():
                pairs = zip(data.times, column, strict=True)
                assert all(entry in [*rows[time], 1] for time, entry in pairs)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert read > 75
