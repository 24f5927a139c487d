import pytest

from popdyn import DataError
from popdyn.data import limits

LONG = "id,time,value\n" + "1,0,5\n" * 30
WIDE = "time," + ",".join(f"c{i}" for i in range(10)) + "".join(f"\n{i}" for i in range(3))


@pytest.mark.parametrize(
    ("limit", "text", "message"),
    [
        ("FILE_BYTES", LONG, "20 bytes"),
        ("ROWS", LONG, "20 rows"),
        ("ENTRIES", LONG, "20 entries"),
        ("COLUMNS", "x," * 30, "20 columns"),
        ("LINE_CHARACTERS", "x" * 30, "20 characters in one line"),
        ("ROWS", WIDE.replace("\n", ",1\n").replace("c9,1", "c9") + ",1", "20 values"),
    ],
    ids=lambda text: text[:15],
)
def test_input_past_a_limit_is_refused(read, monkeypatch, limit, text, message):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(DataError, match=rf"more than {message}"):
        read(text)
