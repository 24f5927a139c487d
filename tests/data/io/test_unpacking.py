import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile

import pandas as pd
import pytest

from popdyn import DataError, read_data
from popdyn.data import limits

TEXT = "id;time;Area (µm²)\na;0;1,5\na;1;2,5\n".encode("cp1252")


def zipped(content, *others, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name in ("run/cells.csv", "__MACOSX/run/._cells.csv", *others):
            archive.writestr(name, content)
    return packed.getvalue()


PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zip": zipped}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_whole_and_cut_short(tmp_path, rows, suffix):
    path, packed = tmp_path / f"cells.csv{suffix}", PACKERS[suffix](TEXT)
    path.write_bytes(packed)
    assert rows(read_data(path)) == [("a", 0, 1.5), ("a", 1, 2.5)]
    assert read_data([path]).ids.tolist() == ["cells/a"]
    path.write_bytes(packed[:-9])
    with pytest.raises(DataError, match="cannot be unpacked"):
        read_data(path)


@pytest.mark.parametrize("suffix", PACKERS)
def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"cells.csv{suffix}"
    # Streams may follow each other in a file: these hold 1 GB.
    piece = PACKERS[suffix](b"0" * (40_000_000 if suffix == ".zip" else 2_000_000))
    path.write_bytes(piece * (1 if suffix == ".zip" else 500))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 3_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="3,000,000 bytes when unpacked"):
            read_data(path)
        assert tracemalloc.get_traced_memory()[1] < 30_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(TEXT, "more.csv"), "'run/cells.csv', 'more.csv', where one table"),
        (zipped(TEXT, method=zipfile.ZIP_BZIP2), "unusual method"),
    ],
    ids=["two tables", "unbounded method"],
)
def test_archives_that_are_refused(tmp_path, content, message):
    (tmp_path / "cells.zip").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_data(tmp_path / "cells.zip")


def test_the_erk_traces_as_published(shared):
    path = shared("data/raw/sustained_EGF_ekar.csv.gz")
    data = read_data(path, id=["fov", "trackid"], time="realtime", value="meas")
    table = pd.read_csv(path)
    assert len(data.ids) == table.groupby(["fov", "trackid"]).ngroups
    assert sorted(data.numbers("value")) == pytest.approx(sorted(table["meas"]), rel=1e-15)
