"""The arithmetic of each operation. These functions run at compile time, and write the loops that they describe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fourierop.kernels import encoding
from fourierop.kernels.vectors import Processor, Register, Strip, Value, loop, strips

# The normal distribution's tail beyond x is 1 / TAIL(x)¹⁶, to 2e-7 (Abramowitz and Stegun 26.2.19).
TAIL = 2 ** (1 / 16) * np.array([1, 0.0498673470, 0.0211410061, 0.0032776263, 0.0000380036, 0.0000488906, 0.0000053830])
FARTHEST = 7.0  # beyond this the tail is nothing, and would turn subnormal and slow


class Matrix(NamedTuple):
    """An address, and the bytes from row to row and from column to column."""

    start: Value
    row: Value
    column: Value

    def at(self, row: Value) -> Value:
        return self.start + self.row * row


class Instruction(NamedTuple):
    processor: Processor
    rows: Value
    inner: Value
    columns: Value
    period: Value
    out: Matrix
    a: Matrix
    b: Matrix
    c: Matrix


def product(it: Instruction) -> None:
    """out = a b + c, in panels of columns that are one to three vectors wide."""
    builder, lanes, columns = it.rows.builder, it.processor.lanes, it.columns
    for period in encoding.PERIODS:
        with builder.if_then(it.period.test("==", period)):
            wide = columns.test(">", lanes) if period <= lanes else columns.test("<", 0)
            with builder.if_else(wide) as (whole_vectors, one_by_one):
                with whole_vectors:
                    count = (columns + (lanes - 1)) // lanes
                    border = (count.like(3) - count % 3) % 3 * (2 * lanes)  # pairs, until threes make up the rest
                    for vectors, start, stop in [(2, columns.like(0), border), (3, border, columns)] * (
                        period <= lanes
                    ):
                        with loop(start, stop, vectors * lanes) as first:
                            # The last vector moves back to end with the row, and so computes some columns twice.
                            firsts = [first + n * lanes for n in range(vectors)]
                            firsts[-1] = firsts[-1].at_most(columns - lanes)
                            _panel(it, Strip(builder, lanes), firsts, period)
                with one_by_one, loop(0, columns, lanes) as first:
                    _panel(it, Strip(builder, lanes, columns - first), [first], period)


def _panel(it: Instruction, strip: Strip, firsts: Sequence[Value], period: int) -> None:
    """Tiles as high as the registers allow, and then lower ones for the rows that are left."""
    highest = min(8, (it.processor.registers - len(firsts) - 1) // len(firsts))
    done = it.rows.like(0)
    for height in sorted({highest, 4, 2, 1}, reverse=True):
        whole = it.rows - (it.rows - done) % height
        with loop(done, whole, height) as top:
            _tile(it, strip, [top + n for n in range(height)], firsts, period)
        done = whole


def _tile(it: Instruction, strip: Strip, rows: Sequence[Value], firsts: Sequence[Value], period: int) -> None:
    sums = [[Register(strip.zero) for _ in firsts] for _ in rows]
    offsets = [first * 4 for first in firsts]
    within = firsts[0] % period * 4 if period > strip.lanes else 0
    with loop(0, it.inner) as k:
        right = [strip.load(it.b.at(k) + offset) for offset in offsets]
        for row, line in zip(rows, sums, strict=True):
            left = strip.repeated(it.a.at(row) + it.a.column * k + within, min(period, strip.lanes))
            for total, vector in zip(line, right, strict=True):
                total.set(left * vector + total.get())
    with strip.builder.if_then(it.c.start.test("!=", 0)):  # last, so that a long sum adds up tiles and not terms
        for row, line in zip(rows, sums, strict=True):
            for total, offset in zip(line, offsets, strict=True):
                total.set(total.get() + strip.load(it.c.at(row) + offset))
    for row, line in zip(rows, sums, strict=True):
        for total, offset in zip(line, offsets, strict=True):
            strip.store(it.out.at(row) + offset, total.get())


def _polynomial(x: Value, coefficients: np.ndarray) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _tail(x: Value) -> tuple[Value, Value, Value]:
    """|x|, the 16th root of the tail beyond it, and that tail."""
    size = x.call("fabs").at_most(FARTHEST)
    tail = root = x.like(1) / _polynomial(size, TAIL)
    for _ in range(4):
        tail = tail * tail
    return size, root, tail


def gelu(it: Instruction) -> None:
    """out = gelu(a). Several vectors at once hide the latency of its long chain."""
    for strip, at in strips(it.rows * it.columns, 4 * it.processor.lanes, it.processor.lanes):
        x = strip.load(it.a.start + at)
        size, _, tail = _tail(x)
        strip.store(it.out.start + at, x.at_least(0) - size * tail)


def gelu_back(it: Instruction) -> None:
    """out = gelu(a), and c = b gelu′(a)."""
    for strip, at in strips(it.rows * it.columns, 2 * it.processor.lanes, it.processor.lanes):
        x, gradient = strip.load(it.a.start + at), strip.load(it.b.start + at)
        size, root, tail = _tail(x)
        below = tail - tail * (size * root * _polynomial(size, 16 * TAIL[1:] * np.arange(1, len(TAIL))))
        strip.store(it.out.start + at, x.at_least(0) - size * tail)
        strip.store(it.c.start + at, gradient * below.where(x.test(">", 0), x.like(1) - below))


def scaled(it: Instruction) -> None:
    """out = a b + c, where `a` is one number for each row."""
    with loop(0, it.rows) as row:
        for strip, at in strips(it.columns, it.processor.lanes, 4):
            value = Register(strip.repeated(it.a.at(row)) * strip.load(it.b.at(row) + at))
            with strip.builder.if_then(it.c.start.test("!=", 0)):
                value.set(value.get() + strip.load(it.c.at(row) + at))
            strip.store(it.out.at(row) + at, value.get())


def dots(it: Instruction) -> None:
    """out = Σ a b + c along each row."""
    builder = it.rows.builder
    one = Strip(builder, 1)
    with loop(0, it.rows) as row:
        sums = Register(Strip(builder, it.processor.lanes).zero)
        for strip, at in strips(it.columns, it.processor.lanes):
            sums.set(strip.load(it.a.at(row) + at) * strip.load(it.b.at(row) + at) + sums.get())
        total = Register(sums.get().total())
        with builder.if_then(it.c.start.test("!=", 0)):
            total.set(total.get() + one.load(it.c.at(row)))
        one.store(it.out.at(row), total.get())


def transposed(it: Instruction) -> None:
    """out = aᵀ, in blocks of 4 by 4 that overlap at the edges."""
    builder = it.rows.builder
    with builder.if_else(it.rows.at_most(it.columns).test("<", 4)) as branches:
        for size, branch in zip((1, 4), branches, strict=True):
            with branch, loop(0, it.rows, size) as row, loop(0, it.columns, size) as column:
                strip, top, left = Strip(builder, size), row.at_most(it.rows - size), column.at_most(it.columns - size)
                lines = [strip.load(it.a.at(left + n) + top * 4) for n in range(size)]
                for _ in range(size // 2):
                    halves = ([0, 4, 1, 5], [2, 6, 3, 7])
                    lines = [lines[n].shuffled(lines[n + 2], half) for n in range(2) for half in halves]
                for n, line in enumerate(lines):
                    strip.store(it.out.at(top + n) + left * 4, line)


def adam(it: Instruction) -> None:
    """Update the moments a and b by the gradient in `out`, and leave the move there. c is β₁, β₂, ε and the rate."""
    for strip, at in strips(it.rows * it.columns, it.processor.lanes):
        beta1, beta2, epsilon, rate = (strip.repeated(it.c.start + 4 * n) for n in range(4))
        gradient, first, second = (strip.load(each.start + at) for each in (it.out, it.a, it.b))
        first = (first - gradient) * beta1 + gradient
        second = second * beta2 + (beta2.like(1) - beta2) * gradient * gradient
        strip.store(it.a.start + at, first)
        strip.store(it.b.start + at, second)
        strip.store(it.out.start + at, first * rate / (second.call("sqrt") + epsilon))


OPERATIONS = {
    encoding.PRODUCT: product,
    encoding.GELU: gelu,
    encoding.GELU_BACK: gelu_back,
    encoding.SCALED: scaled,
    encoding.DOTS: dots,
    encoding.TRANSPOSED: transposed,
    encoding.ADAM: adam,
}
