import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import popdyn
from popdyn.runtime import progress as progress_module
from popdyn.runtime.files import atomic_write
from popdyn.runtime.tasks import as_finished
from popdyn.runtime.threads import groups, map_threads, thread_count


def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("result.csv", "earlier")]


@pytest.mark.parametrize("count", [0, 1, 256, 257, 903, 10_000])
def test_groups_cover_every_index_once(count):
    parts = [range(count)[part] for part in groups(count, 256)]
    assert [i for part in parts for i in part] == list(range(count))
    assert all(0 < len(part) <= 256 for part in parts)


def test_threads_follow_the_setting_and_never_nest(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    together = threading.Barrier(3, timeout=30)
    assert map_threads(lambda _: (together.wait() < 3, thread_count()), range(3)) == [(True, 1)] * 3
    with ThreadPoolExecutor(2) as executor:
        assert dict(as_finished(thread_count, [(), ()], executor)) == {0: 1, 1: 1}
    assert thread_count() == 3


def test_an_executor_of_the_wrong_kind_is_named():
    with pytest.raises(popdyn.ModelError, match="get_executor"):
        list(as_finished(abs, [(1,)], "tcp://scheduler"))


def test_only_slow_outermost_work_shows_progress(monkeypatch, capsys):
    monkeypatch.delenv("POPDYN_QUIET", raising=False)
    monkeypatch.setattr(progress_module, "_PATIENCE_SECONDS", 1e6)
    with progress_module.progress("quick") as bar:
        bar.advance()
    monkeypatch.setattr(progress_module, "_PATIENCE_SECONDS", 0)
    with progress_module.progress("outer", 4) as outer, progress_module.progress("inner") as inner:
        inner.advance()
        outer.advance()
    assert capsys.readouterr().err == "popdyn: outer (1 of 4)\n"
