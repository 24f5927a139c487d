"""A sign of life during work that has no steps to count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from popdyn.runtime.progress import progress

_TICK_SECONDS = 0.25


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show `description` if the block takes over a second, in place of any progress inside it."""
    done = threading.Event()
    with progress(description) as bar:

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                bar.advance(0)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
