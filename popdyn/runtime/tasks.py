"""Independent tasks, run here or on any `concurrent.futures.Executor`, with the same results."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, TypeVar

from popdyn.errors import ModelError
from popdyn.runtime.threads import single_threaded

Result = TypeVar("Result")

_IN_FLIGHT = 256


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    with single_threaded():
        return function(*arguments)


def as_finished(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> Iterator[tuple[int, Result]]:
    """Each task's position and result, as they finish; a caller that is interrupted keeps those.

    A task's arguments are a model, data and a seed, never anything compiled. Tasks that have not
    begun are cancelled when the caller stops.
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
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()
