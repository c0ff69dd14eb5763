"""Vectors of float32 and loops over them, as LLVM's portable instructions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import binding, ir
from numba.core import cgutils

FLOAT, WORD, INDEX = ir.FloatType(), ir.IntType(64), ir.IntType(32)


class Processor(NamedTuple):
    lanes: int
    registers: int

    @classmethod
    def present(cls) -> "Processor":
        """The one that Numba compiles for."""
        features = os.environ.get("NUMBA_CPU_FEATURES")
        if features is None:
            features = binding.get_host_cpu_features().flatten()
        if binding.get_process_triple().startswith(("aarch64", "arm64")):
            return cls(4, 32)
        return cls(16, 32) if "+avx512f" in features else cls(8 if "+avx" in features else 4, 16)


class Value:
    """A whole number, an address or a vector, with Python's operators."""

    def __init__(self, builder: ir.IRBuilder, raw: ir.Value) -> None:
        self.builder, self.raw = builder, raw

    def _raw(self, other: "Value | float") -> ir.Value:
        if isinstance(other, Value):
            return other.raw
        kind = self.raw.type
        return kind(other) if kind == WORD else kind([FLOAT(float(other))] * kind.count)

    def _apply(self, name: str, other: "Value | float") -> "Value":
        if self.raw.type == WORD:
            return Value(self.builder, getattr(self.builder, name)(self.raw, self._raw(other)))
        return Value(self.builder, getattr(self.builder, "f" + name)(self.raw, self._raw(other), flags=["contract"]))

    def __add__(self, other: "Value | float") -> "Value":
        return self._apply("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._apply("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._apply("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._apply("div", other)

    def __floordiv__(self, other: "Value | int") -> "Value":
        return self._apply("udiv", other)

    def __mod__(self, other: "Value | int") -> "Value":
        return self._apply("urem", other)

    def test(self, relation: str, other: "Value | float") -> ir.Value:
        compare = self.builder.icmp_signed if self.raw.type == WORD else self.builder.fcmp_ordered
        return compare(relation, self.raw, self._raw(other))

    def like(self, number: float) -> "Value":
        return Value(self.builder, self._raw(number))

    def where(self, condition: ir.Value, other: "Value | float") -> "Value":
        """`other` where the condition holds, and itself elsewhere."""
        return Value(self.builder, self.builder.select(condition, self._raw(other), self.raw))

    def at_most(self, other: "Value | float") -> "Value":
        return self.where(self.test(">", other), other)

    def at_least(self, other: "Value | float") -> "Value":
        return self.where(self.test("<", other), other)

    def call(self, name: str) -> "Value":
        kind = self.raw.type
        return Value(self.builder, _call(self.builder, f"llvm.{name}.v{kind.count}f32", kind, self.raw))

    def shuffled(self, other: "Value", lanes: list[int]) -> "Value":
        order = ir.VectorType(INDEX, len(lanes))(lanes)
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, order))

    def total(self) -> "Value":
        """The sum of the lanes, as a vector of one."""
        if (half := self.raw.type.count // 2) == 0:
            return self
        return (self.shuffled(self, [*range(half)]) + self.shuffled(self, [*range(half, 2 * half)])).total()


class Strip:
    """Reads and writes `lanes` values at a time, or only the first `count` of them."""

    def __init__(self, builder: ir.IRBuilder, lanes: int, count: Value | None = None) -> None:
        self.builder, self.lanes, self.kind, self.mask = builder, lanes, ir.VectorType(FLOAT, lanes), None
        self.zero = Value(builder, self.kind(None))
        if count is not None:
            numbers = ir.VectorType(INDEX, lanes)
            first = Value(builder, builder.insert_element(numbers(None), builder.trunc(count.raw, INDEX), INDEX(0)))
            self.mask = builder.icmp_signed("<", numbers([*range(lanes)]), first.shuffled(first, [0] * lanes).raw)

    def _pointer(self, address: Value) -> ir.Value:
        return self.builder.inttoptr(address.raw, self.kind.as_pointer())

    def load(self, address: Value) -> Value:
        if self.mask is None:
            return Value(self.builder, self.builder.load(self._pointer(address), align=4))
        arguments = self._pointer(address), INDEX(4), self.mask, self.zero.raw
        return Value(self.builder, _call(self.builder, f"llvm.masked.load.v{self.lanes}f32.p0", self.kind, *arguments))

    def store(self, address: Value, value: Value) -> None:
        if self.mask is None:
            self.builder.store(value.raw, self._pointer(address), align=4)
        else:
            arguments = value.raw, self._pointer(address), INDEX(4), self.mask
            _call(self.builder, f"llvm.masked.store.v{self.lanes}f32.p0", ir.VoidType(), *arguments)

    def repeated(self, address: Value, period: int = 1) -> Value:
        """`period` values, again and again across the lanes."""
        values = Strip(self.builder, period).load(address)
        return values.shuffled(values, [lane % period for lane in range(self.lanes)])


class Register:
    """A value that a loop changes."""

    def __init__(self, first: Value) -> None:
        self.builder, self.place = first.builder, cgutils.alloca_once(first.builder, first.raw.type)
        self.set(first)

    def get(self) -> Value:
        return Value(self.builder, self.builder.load(self.place))

    def set(self, value: Value) -> None:
        self.builder.store(value.raw, self.place)


@contextmanager
def loop(start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
    first = start.raw if isinstance(start, Value) else WORD(start)
    with cgutils.for_range_slice(stop.builder, first, stop.raw, WORD(step), WORD) as (index, _):
        yield Value(stop.builder, index)


def strips(count: Value, *widths: int) -> Iterator[tuple[Strip, Value]]:
    """Loops that cover `count` values in strips of each width, and then a partial one. Yields offsets in bytes."""
    done = count.like(0)
    for lanes in widths:
        whole = count - count % lanes
        with loop(done, whole, lanes) as index:
            yield Strip(count.builder, lanes), index * 4
        done = whole
    with count.builder.if_then(done.test("<", count)):
        yield Strip(count.builder, widths[-1], count - done), done * 4


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
