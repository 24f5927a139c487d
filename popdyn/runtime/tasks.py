"""Independent tasks, run here or on any `concurrent.futures.Executor`, with the same results."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    wait,
)
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from popdyn.errors import ModelError
from popdyn.runtime.progress import announce, progress
from popdyn.runtime.threads import single_threaded

Result = TypeVar("Result")

_IN_FLIGHT = 256
_CONNECT_SECONDS = 5


class _TaskError(Exception):
    """Carries a task's own error, to tell it from the many kinds that executors raise."""


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    try:
        with single_threaded():
            return function(*arguments)
    except Exception as error:
        raise _TaskError(error) from error


def as_finished(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> Generator[tuple[int, Result], None, None]:
    """Each task's position and result, as they finish; a caller that is interrupted keeps those.

    A task's arguments are a model, data and a seed, never anything compiled. Tasks that have not
    begun are cancelled when the caller stops. Any failure of the executor, such as dask's
    `KilledWorker`, is raised as `BrokenExecutor`.
    """
    if executor is None:
        for position, arguments in enumerate(tasks):
            yield position, function(*arguments)
        return
    if not isinstance(executor, Executor):
        raise ModelError(
            f"executor= is a {type(executor).__name__}, not a concurrent.futures.Executor. "
            "For a dask client, pass client.get_executor()."
        )
    running: dict[Future[Result], int] = {}
    submitted = 0
    try:
        while running or submitted < len(tasks):
            while submitted < len(tasks) and len(running) < _IN_FLIGHT:
                running[executor.submit(_alone, function, *tasks[submitted])] = submitted
                submitted += 1
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                result = future.result()
                yield running.pop(future), result
    except _TaskError as failure:
        raise failure.args[0] from failure
    except Exception as error:
        for future, position in running.items():
            if future.done() and not future.cancelled() and future.exception() is None:
                yield position, future.result()
        raise BrokenExecutor(
            f"The executor failed, with {error!r}. Check its workers' logs "
            "and memory, and run again."
        ) from error
    finally:
        for future in running:
            future.cancel()


def until_stopped(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    executor: Executor | None,
    description: str,
) -> tuple[dict[int, Result], str | None]:
    """The results by position, in order, and what stopped the work early if anything did.

    Ctrl-C or the loss of the executor is raised only if there is no result to keep.
    """
    results: dict[int, Result] = {}
    cause = None
    try:
        with (
            progress(description, len(tasks)) as bar,
            closing(as_finished(function, tasks, executor)) as finished,
        ):
            for position, result in finished:
                results[position] = result
                bar.advance()
    except (KeyboardInterrupt, BrokenExecutor) as stop:
        if not results:
            raise
        cause = "an interrupt" if isinstance(stop, KeyboardInterrupt) else "the executor's failure"
    return dict(sorted(results.items())), cause


@contextmanager
def scheduler(address: str) -> Iterator[Executor]:
    """An executor on the dask scheduler at this address, such as tcp://10.0.0.5:8786."""
    try:
        from distributed import Client
    except ImportError:
        raise ModelError(
            "A scheduler needs dask. Install it with: pip install 'dask[distributed]'."
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"No dask scheduler answers at {address!r} ({error}). Check that it is running and "
            "that this is the address it printed, such as tcp://10.0.0.5:8786."
        ) from None
    with client:
        if not client.nthreads():
            announce(f"the scheduler at {address} has no workers yet; waiting for one.")
        yield client.get_executor(pure=False)
