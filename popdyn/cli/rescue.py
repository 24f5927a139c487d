"""Keeping the finished part of a run that cannot finish."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from popdyn.cli.output import Writer, has_results, write_together
from popdyn.errors import DataError


@contextmanager
def rescuing(folder: Path, writers: Callable[[Path], Mapping[Path, Writer]]) -> Iterator[None]:
    """If the block fails or is interrupted, write what `writers` then has for a folder.

    That is `folder` while it has no results, and otherwise a new one, so that runs are never mixed.
    """
    try:
        yield
    except BaseException:
        for place in _places(folder) if writers(folder) else ():
            with suppress(DataError):
                write_together(writers(place))
                print(f"The run did not finish. What it has is in {place}.")
                break
        raise


def _places(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        names = (folder / f"unfinished{f'-{k}' if k > 1 else ''}" for k in count(1))
        yield next(name for name in names if not name.exists()) if has_results(folder) else folder
    # The folder itself may be the cause: a full disk, or a drive that is gone.
    yield Path(tempfile.gettempdir()) / f"popdyn-unfinished-{uuid4().hex[:8]}"
