"""A user's solver, in any of its forms, as a function from one case to its outputs."""

import os
import platform
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from fourierop.active.cases import case_of
from fourierop.data.dataset import Dataset
from fourierop.data.fields import as_field
from fourierop.errors import InputError
from fourierop.io.writing import write_arrays
from fourierop.mesh.mesh import Mesh
from fourierop.problems.problem import Problem

Solve = Callable[[dict[str, Any]], Mapping[str, Any]]
LOG_BYTES = 4000  # of a failed command's output, from its end
# Reads a process group's number, and kills that group once its own input closes.
WATCHDOG = 'read group && { read _; kill -s KILL -- "-$group"; }'
POLL = 0.2  # seconds between looks for the file that stops a command


class Stopped(Exception):
    """The run was called off, so it has neither an answer nor a fault."""


class Command:
    """A program that reads a case from the .npz file `{input}` and writes its outputs to the .npz file `{output}`.

    `words` is a command line or a list of arguments. No shell runs it. After `timeout` seconds, it and the processes
    that it started are stopped, and the run counts as failed. They are also stopped if this process ends.
    """

    def __init__(self, words: str | Sequence[str], timeout: float | None = None) -> None:
        try:
            self.words = _split(words) if isinstance(words, str) else [os.fspath(word) for word in words]
        except ValueError as error:
            raise InputError(f"Cannot read the solver command {words!r}: {error}.") from error
        if not all(any(place in word for word in self.words[1:]) for place in ("{input}", "{output}")):
            raise InputError("A solver command must name its two files, as in 'python solve.py {input} {output}'.")
        if shutil.which(self.words[0]) is None:
            raise InputError(f"There is no program {self.words[0]!r}. Give its path, and make it executable.")
        if timeout is not None and not timeout > 0:
            raise InputError(f"The solver's timeout must be above zero, not {timeout}.")
        self.timeout = timeout

    def __call__(self, case: dict[str, Any], stop: Path | None = None) -> dict[str, np.ndarray]:
        """The program is stopped once the file `stop` exists."""
        if isinstance(mesh := case.get("mesh"), Mesh):
            case = {k: v for k, v in case.items() if v is not mesh} | {f"mesh.{k}": v for k, v in mesh.arrays().items()}
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
            source, target = Path(folder, "input.npz"), Path(folder, "output.npz")
            write_arrays(source, {name: as_field(name, values) for name, values in case.items()})
            words = [word.replace("{input}", str(source)).replace("{output}", str(target)) for word in self.words]
            if fault := self._run(words, log, stop) or (None if target.exists() else "wrote no output file"):
                log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_BYTES))
                raise RuntimeError(f"The command {fault}.\n{log.read().decode(errors='replace')}")
            with np.load(target, allow_pickle=False) as arrays:
                return dict(arrays)

    def _run(self, words: list[str], log: IO[bytes], stop: Path | None) -> str | None:
        with _watchdog() as watch:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
            try:
                watch(process.pid)
                started = time.monotonic()
                while not (stop and stop.exists()):
                    with suppress(subprocess.TimeoutExpired):
                        return f"ended with status {status}" if (status := process.wait(POLL)) else None
                    if self.timeout and time.monotonic() - started >= self.timeout:
                        return f"ran for more than {self.timeout:g} s"
                raise Stopped
            finally:
                if process.poll() is None:  # after the timeout, or Ctrl-C
                    with suppress(AttributeError, ProcessLookupError):  # Windows has no process groups
                        os.killpg(process.pid, signal.SIGKILL)
                    process.kill()
                    process.wait()


@contextmanager
def _watchdog() -> Iterator[Callable[[int], object]]:
    """Yields a function that names a process group, which is killed if this process dies within the block.

    A signal handler would miss SIGKILL and a call from another thread, and would displace the caller's own.
    """
    if os.name != "posix":
        yield lambda group: None
        return
    with subprocess.Popen(["/bin/sh", "-c", WATCHDOG], stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as dog:
        pipe = dog.stdin
        assert pipe is not None
        try:
            yield lambda group: pipe.write(b"%d\n" % group)
        finally:
            dog.kill()


def _split(line: str) -> list[str]:
    """`shlex.split`, but on Windows a backslash belongs to a path."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if platform.system() == "Windows":
        lexer.escape = ""
    return list(lexer)


Solver = Solve | Problem | str | Sequence[str]


def as_function(solver: Solver, stop: Path | None = None) -> Callable[[Dataset], Mapping[str, Any]]:
    """From a data set of one sample to its outputs, without the sample axis. It travels wherever the solver does."""
    if isinstance(solver, Problem):
        return partial(_solved, solver)
    if isinstance(solver, str | Sequence):
        solver = Command(solver)
    if not callable(solver):
        raise InputError("Give the solver as a function of one case, a Problem, or a command line.")
    return partial(_called, partial(solver, stop=stop) if isinstance(solver, Command) else solver)


def _called(solve: Solve, one: Dataset) -> Mapping[str, Any]:
    return solve(case_of(one))


def _solved(problem: Problem, one: Dataset) -> dict[str, np.ndarray]:
    inputs = {name: field[np.zeros(1, int)] for name, field in one.inputs.items()}
    outputs = problem.solve(one.grid, inputs, one.time, one.params)
    dtypes = {False: np.dtype(problem.dtype), True: np.result_type(problem.dtype, np.complex64)}
    return {name: np.asarray(values[0], dtypes[np.iscomplexobj(values)]) for name, values in outputs.items()}
