"""Time `fo.read` against `pandas.read_csv` on large tables, and print a Markdown table.

python benchmarks/reading.py [--megabytes 1000]
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fourierop as fo

POINTS = 64  # on each of two axes


def text(rows: np.ndarray) -> str:
    stream = io.StringIO()
    np.savetxt(stream, rows, "%.9g", ",")
    return stream.getvalue()


def one_point_a_row() -> Iterator[str]:
    x, y = np.meshgrid(*[np.linspace(0, 1, POINTS)] * 2)
    lines = text(np.c_[x.ravel(), y.ravel(), np.random.default_rng(0).random((x.size, 2))]).splitlines(True)
    yield "sample,nu,x,y,a,u\n"
    for run in range(10**9):
        yield "".join(f"{run},{1 + run / 8},{line}" for line in lines)


def one_sample_a_row(points: int = POINTS**2) -> Iterator[str]:
    line = text(np.random.default_rng(0).random((1, 2 * points)))
    yield ",".join(["nu", *(f"{name}_{i}" for name in "au" for i in range(points))]) + "\n"
    for run in range(10**9):
        yield f"{1 + run / 8},{line}"


def seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=2, help="the shortest time counts")
    arguments = parser.parse_args()
    cases = [
        ("One point a row", one_point_a_row(), arguments.megabytes),
        ("One sample a row, 8,193 columns", one_sample_a_row(), arguments.megabytes),
        ("10,001 columns", one_sample_a_row(5_000), 1),
        ("100,001 columns", one_sample_a_row(50_000), 10),
    ]
    print("| Table | MB | `fo.read` | `pandas.read_csv` | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, pieces, megabytes in cases:
            with path.open("w") as stream:
                while stream.tell() < megabytes * 1e6:
                    stream.write(next(pieces))
            readers = partial(fo.read, path, inputs="a", outputs="u", params="nu"), partial(pd.read_csv, path)
            ours, theirs = np.min([list(map(seconds, readers)) for _ in range(arguments.repeats)], axis=0)
            print(f"| {name} | {megabytes:g} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
