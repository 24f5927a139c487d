"""Random tables, saved in random ways and then damaged at random."""

import csv
import gzip
import io
import random
import tracemalloc

import numpy as np
import pytest

from popdyn import DataError, read_data

HEADERS = [
    ["id", "time", "value"],
    ["Cell ID", "Time (min)", "Area (µm²)"],
    ["cell", "Time, min", "GFP, a.u."],
]
IDS = ["{}", "cell {}", "1.{}", "00{}", "Müller's {}", "A,{}", "B2;{}"]


def random_rows(rng):
    """Each value has one or two decimals, which leaves no doubt about the decimal mark."""
    name, frames = rng.choice(IDS), rng.choice([2, 3, 9])
    return [
        (name.format(cell), 2.5 * frame, rng.randrange(-5000, 300_000) / 100)
        if not frame or rng.random() > 0.1
        else (name.format(cell), 2.5 * frame, None)
        for cell in rng.sample(range(1, 21), rng.choice([2, 3, 6]))
        for frame in range(frames)
    ]


def saved(rows, rng):
    separator, decimal = rng.choice([",.", ",.", ",,", ";,", ";.", "\t.", "\t,", "|."])
    grouping = rng.choice(["", "", "\u00a0", "’", "," if decimal == "." else "."])
    missing = rng.choice(["", "NA", "NaN", "#N/A", "-"])

    def number(x):
        return missing if x is None else f"{x:_}".replace(".", decimal).replace("_", grouping)

    grid = [rng.choice(HEADERS), *([name, number(t), number(y)] for name, t, y in rows)]
    if rng.random() < 0.3:
        grid.insert(rng.randint(1, len(grid)), rng.choice([[], ["", "", ""]]))
    grid[:0] = rng.choice([[], [], [["Run 4, day 2"], []], [["Exported by", "me"], ["Plate 3"]]])
    if rng.random() < 0.2:
        grid = [[*row, ""] for row in grid]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(file := io.StringIO(), delimiter=separator, quoting=quoting).writerows(grid)
    text = file.getvalue()
    if '"' not in text and rng.random() < 0.3:
        text = text.replace(separator, rng.choice([f"{separator} ", f"  {separator}  "]))
    text = rng.choice(["", "", "", f"sep={separator}\r\n"]) + text
    text = text.replace("\r\n", rng.choice(["\n", "\r\n", "\r"]))
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "cp1252", "utf-16"]))


@pytest.mark.parametrize("length", ["short", "long"])
def test_another_way_of_saving_gives_the_same_data(read, rows, request, length):
    if length == "long":
        request.getfixturevalue("short_sample")
    for seed in range(120):
        rng = random.Random(f"{length} {seed}")
        expected = random_rows(rng)
        content = saved(expected, rng)
        found = rows(read(content))
        assert len(found) == len(expected) and set(found) == set(expected), content


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        junk = rng.choice([b"", rng.randbytes(1), bytes(rng.choices(b',;\t"\n\r#.-e9 \0', k=2))])
        content = (
            content[:at] + junk * rng.choice([1, 1, 1, 500]) + content[at + rng.randrange(3) :]
        )
    return content


def test_any_damage_ends_in_a_sound_table_or_a_data_error(tmp_path, no_endless_work):
    (tmp_path / "cells.csv").write_text("id,time,value\n1,0,5\n")
    read_data(tmp_path / "cells.csv")  # so that imports do not count as memory
    tables = 0
    tracemalloc.start()
    try:
        for seed in range(150):
            rng = random.Random(seed)
            content = saved(random_rows(rng), rng)
            path = tmp_path / rng.choice(["cells.csv"] * 5 + ["cells.csv.gz"])
            path.write_bytes(
                damaged(gzip.compress(content, mtime=0) if ".gz" in path.name else content, rng)
            )
            try:
                data = read_data(path)
            except DataError:
                continue
            tables += 1
            assert np.isfinite(data.times).all() and len(data.frame) == data.starts[-1]
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()
    assert tables > 10


def test_damage_to_one_row_changes_no_other(read, rows, no_endless_work):
    tables = 0
    for seed in range(200):
        rng = random.Random(seed)
        table = [(f"c{i // 4}", i % 4, rng.randrange(10**6) / 100) for i in range(16)]
        lines = ["{},{},{}".format(*row).encode() for row in table]
        hit = rng.randrange(len(table))
        lines[hit] = damaged(lines[hit], rng)
        try:
            found = rows(read(b"\n".join([b"id,time,value", *lines, b""])))
        except DataError:
            continue
        tables += 1
        assert set(table) - {table[hit]} <= set(found), lines[hit]
    assert tables > 20
