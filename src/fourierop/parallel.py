"""Many slow calls at once, of which none that ends is lost."""

from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import suppress
from typing import TypeVar

from fourierop.errors import InputError

K = TypeVar("K")
R = TypeVar("R")


def require_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "`executor` must be a concurrent.futures.Executor, such as ThreadPoolExecutor(8) or, for Dask, "
            "client.get_executor()."
        )


def run_each(
    calls: Iterable[tuple[K, Callable[[], R]]],
    keep: Callable[[K, R], None],
    executor: Executor | None,
    stop: Callable[[], object] = lambda: None,
) -> None:
    """Pass each call's name and result to `keep` as it ends, on this thread. Without an executor, they run in turn.

    After an error or Ctrl-C, no more are started, `stop` is called, and those under way are still awaited and kept.
    `keep` may then see a result twice.
    """
    if executor is None:
        for name, call in calls:
            keep(name, call())
        return
    names: dict[Future[R], K] = {}
    try:
        for name, call in calls:
            names[executor.submit(call)] = name
        for future in as_completed(names):
            keep(names[future], future.result())
            del names[future]
    except BaseException as error:
        started = [future for future in names if not future.cancel()]
        stop()
        for future in as_completed(started):
            if future.exception() is None:
                with suppress(Exception):  # the first error is the one to tell
                    keep(names[future], future.result())
        if isinstance(error, BrokenExecutor):
            raise InputError(
                "A worker died: the solver may have crashed or run out of memory. Resume with fewer workers."
            ) from error
        raise
