"""When the kernels are loaded, and the threads and the memory that they run on."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

WORTH_LOADING = 10**10  # multiplications: a second or so of plain torch, which is what loading takes
LEAST_CALL = WORTH_LOADING // 200  # what the smallest call counts as
THREAD_WORK = 1 << 21  # multiplications that are worth another thread
LARGEST_KEPT = 1 << 26  # values in a prediction's memory that is kept for the next

_PLAIN = (Tensor, nn.Parameter)
_lock = threading.Lock()
_routine = None
_work = 0
_forked = False
_spare: list[np.ndarray] = []


def load() -> None:
    """Import Numba and compile, or read its cache. From then on, all that the kernels can do goes to them."""
    global _routine
    with _lock:
        if _routine is None:
            from fourierop.kernels.interpreter import compiled

            _routine = compiled()
            # Once it has freed a block this large, glibc reuses smaller ones instead of returning them to the system.
            torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def worthwhile(multiplications: int, training: bool) -> bool:
    """Whether to use the kernels. Training always does, and predictions once they have added up."""
    global _work
    if _routine is None:
        _work += max(multiplications, LEAST_CALL)
        if not training and _work < WORTH_LOADING:
            return False
        load()
    return True


def chunks(multiplications: int) -> int:
    """How many threads are to share the work."""
    return max(1, min(torch.get_num_threads(), multiplications // THREAD_WORK))


def eager() -> bool:
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def plain(tensors: Sequence[Tensor]) -> bool:
    """Whether all are float32 in the CPU's memory, and no `torch.func` transform or forward derivative is at work."""
    try:
        for each in tensors:
            if not (type(each) in _PLAIN and each.dtype is torch.float32 and each.is_cpu and each.data_ptr()):
                return False
    except RuntimeError:  # a transform's tensors have no memory of their own
        return False
    return forward_ad.unpack_dual(tensors[0]).primal is tensors[0]  # it is a view while there may be tangents


def borrow(size: int) -> np.ndarray:
    """Memory for so many values. Fresh pages would cost a fifth of a training step."""
    with _lock:
        if fits := [number for number, each in enumerate(_spare) if len(each) >= size]:
            return _spare.pop(min(fits, key=lambda number: len(_spare[number])))
        _spare.clear()
    raw = np.empty(size + 16, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][:size]


def give_back(memory: np.ndarray) -> None:
    _spare.append(memory)


def release() -> None:
    """Free the memory that waits to be used again."""
    with _lock:
        _spare.clear()


def launch(run: int, threads: int) -> None:
    """Run the interpreter on so many threads. Any one of them could finish alone, so none waits for a latecomer."""
    assert _routine is not None
    if threads == 1:
        _routine.ctypes(run)
    elif not _forked and (parallel := _openmp()):
        parallel(_routine.address or 0, run, threads, 0)
    else:
        helpers = [_pool().submit(_routine.ctypes, run) for _ in range(threads - 1)]
        try:
            _routine.ctypes(run)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()


@cache
def _openmp() -> Callable[[int, int, int, int], None] | None:
    """The way into torch's own threads. They spin for a while after its operations, and would crowd out any others."""
    parallel = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if sys.platform == "linux" else None
    if parallel is not None:
        parallel.argtypes, parallel.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return parallel


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "fourierop")


@cache
def yield_address() -> int:
    """Of the system's call that lets another thread have the core."""
    function = ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _after_fork() -> None:
    """No thread survives a fork, and OpenMP would wait for its own for ever."""
    global _lock, _forked
    _lock, _forked = threading.Lock(), True
    _pool.cache_clear()
    if (_routine or _work) and _openmp():  # so would torch, once a network has run
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
