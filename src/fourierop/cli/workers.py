"""`--workers`: solves side by side on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait

from fourierop.errors import require_whole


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
    with theirs, ours, ProcessPoolExecutor(workers, context, _start, (theirs, load)) as processes:
        try:
            yield processes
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
