"""`--workers`: solves side by side on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from fourierop.errors import require_whole

R = TypeVar("R")


class _Gate(ThreadPoolExecutor):
    """Passes a call on only when a process is free. A process pool starts calls ahead, which cannot be cancelled."""

    def __init__(self, workers: int, processes: Executor) -> None:
        super().__init__(workers)
        self.processes = processes

    def submit(self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        return super().submit(lambda: self.processes.submit(fn, *args, **kwargs).result())


@contextmanager
def local(workers: int | None, load: Callable[[], object] | None) -> Iterator[Executor | None]:
    """Threads, to wait for programs; or processes for a solver in Python, which each must first `load`."""
    if workers is None:
        yield None
        return
    require_whole(workers=(workers, 1))
    if load is None:
        with ThreadPoolExecutor(workers) as threads:
            yield threads
        return
    context = multiprocessing.get_context("spawn")  # OpenMP's threads do not survive a fork
    theirs, ours = context.Pipe(duplex=False)
    processes = ProcessPoolExecutor(workers, context, _start, (theirs, load))
    with theirs, ours, processes, _Gate(workers, processes) as gate:
        try:
            yield gate
        except BaseException:
            ours.close()
            raise


def _start(lifeline: Connection, load: Callable[[], object]) -> None:
    """A worker ends at Ctrl-C, and once the other end of the pipe closes, as it does if the command is killed."""

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
    load()
