import pytest

from popdyn import ModelError
from popdyn.cli import parsing


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-30:60:30", [-30, 0, 30, 60]),
        ("0:0.3:0.1", [0, 0.1, 0.2, 0.3]),
        ("0:10:4", [0, 4, 8]),
        ("0:2:1, 5,1e1", [0, 1, 2, 5, 10]),
    ],
)
def test_times(text, expected):
    assert parsing.times(text) == expected


@pytest.mark.parametrize("text", ["0:10", "0:10:0", "10:0:1", "0:x:1", "0:inf:1", "0:1e300:1e-300"])
def test_bad_times_are_refused(text):
    with pytest.raises(ModelError, match="--times"):
        parsing.times(text)
