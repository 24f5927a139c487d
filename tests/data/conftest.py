import signal

import pytest

from popdyn.data import read_data
from popdyn.data.io import text_files


@pytest.fixture
def read(tmp_path):
    """Read text as the file cells.csv."""

    def read_text(text, **options):
        path = tmp_path / "cells.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_data(path, **options)

    return read_text


@pytest.fixture
def rows():
    """A dataset's id, time and value as plain tuples, with None for a missing value."""

    def as_tuples(data, name="value"):
        values = [None if value != value else value for value in data.numbers(name).tolist()]
        return list(zip(data.labels("id"), data.times.tolist(), values, strict=True))

    return as_tuples


@pytest.fixture
def short_sample(monkeypatch):
    """Read a file of a few dozen rows as one of a million would be."""
    monkeypatch.setattr(text_files, "_SAMPLED_ROWS", 12)


@pytest.fixture
def no_endless_work():
    """Fail after a minute of CPU time, where the system has such a timer."""
    if not hasattr(signal, "setitimer"):
        yield
        return
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("The reader does not finish."))
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)
