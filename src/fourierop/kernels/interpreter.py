"""The one compiled routine. Every thread runs it, and takes chunks of each phase until none are left."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import cfunc, types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from fourierop.kernels import encoding as e
from fourierop.kernels import operations, vectors
from fourierop.kernels.operations import OPERATIONS, Instruction, Matrix
from fourierop.kernels.vectors import WORD, Processor, Register, Value

PROCESSOR = Processor.present()
PATIENCE = 2000  # looks at a phase that others are finishing, before the core is offered to them


def _native(write: Callable[..., Value | None]) -> Any:
    """A function of a tuple of whole numbers, which `write` spells out in LLVM's instructions."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
        result = write(*(Value(builder, each) for each in cgutils.unpack_tuple(builder, arguments[0])))
        return WORD(0) if result is None else result.raw

    return intrinsic(lambda context, numbers: (types.int64(numbers), generate))


def _place(address: Value, index: Value | int) -> ir.Value:
    return address.builder.inttoptr((address + index * 8).raw, WORD.as_pointer())


def _word(address: Value, index: Value | int) -> Value:
    return Value(address.builder, address.builder.load(_place(address, index)))


word = _native(_word)


@_native
def latest(address: Value, index: Value) -> Value:
    return Value(address.builder, address.builder.load_atomic(_place(address, index), "acquire", 8))


@_native
def count_up(address: Value, index: Value) -> Value:
    """Returns the count before."""
    return Value(address.builder, address.builder.atomic_rmw("add", _place(address, index), WORD(1), "acq_rel"))


@_native
def call(address: Value) -> None:
    address.builder.call(address.builder.inttoptr(address.raw, ir.FunctionType(ir.VoidType(), []).as_pointer()), [])


@_native
def execute(code: Value, rows: Value, inner: Value, *starts: Value) -> None:
    print("Compiling fourierop's kernels for this processor. This takes a few seconds, once.", file=sys.stderr)
    builder = code.builder
    places = [e.OPERANDS + n * e.OPERAND for n in range(len(starts))]
    matrices = [
        Matrix(start, _word(code, at + e.ROW_STEP), _word(code, at + e.COLUMN_STEP))
        for start, at in zip(starts, places, strict=True)
    ]
    given = [rows, inner, _word(code, e.COLUMNS), _word(code, e.PERIOD), *(v for each in matrices for v in each)]
    for number, write in OPERATIONS.items():
        # A function each, so that the registers of one's inner loop are not spent on the interpreter.
        function = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [WORD] * len(given)), write.__name__)
        function.linkage = "internal"
        function.attributes.add("noinline")
        own = ir.IRBuilder(function.append_basic_block())
        values = [Value(own, argument) for argument in function.args]
        write(Instruction(PROCESSOR, *values[:4], *(Matrix(*values[n : n + 3]) for n in range(4, len(values), 3))))  # type: ignore[arg-type]
        own.ret_void()
        with builder.if_then(_word(code, e.OPERATION).test("==", number)):
            builder.call(function, [value.raw for value in given])


@_native
def address(run: Value, code: Value, number: Value, chunk: Value, point: Value, *indices: Value) -> Value:
    operand = code + (number * e.OPERAND + e.OPERANDS) * 8
    found = _word(run, _word(operand, e.SLOT) + e.SLOTS) + _word(operand, e.OFFSET)
    for at, index in [(e.CHUNK_STEP, chunk), (e.POINT_STEP, point), *enumerate(indices, e.LOOP_STEPS)]:
        found = found + _word(operand, at) * index
    return found


def _loop_indices(context: Any, numbers: Any) -> Any:
    """A task's place in each of its phase's loops, the fastest first."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
        phase, task = (Value(builder, each) for each in cgutils.unpack_tuple(builder, arguments[0]))
        left, indices = Register(task), [Register(task.like(0)) for _ in range(e.MOST_LOOPS)]
        for number, index in enumerate(indices):
            with builder.if_then(left.get().test(">", 0)):  # division is slow, and most phases have few loops
                index.set(left.get() % _word(phase, e.SIZES + number))
                left.set(left.get() // _word(phase, e.SIZES + number))
        return cgutils.pack_array(builder, [index.get().raw for index in indices])

    return types.UniTuple(types.int64, e.MOST_LOOPS)(numbers), generate


loop_indices: Any = intrinsic(_loop_indices)


def compiled() -> CFunc:
    # Numba's cache watches only this file and what the routine closes over.
    sources = b"".join(path.read_bytes() for path in (Path(each.__file__ or "") for each in (e, operations, vectors)))
    version = int(hashlib.sha256(sources + repr(PROCESSOR).encode()).hexdigest()[:8], 16)

    def work(run: int) -> int:
        phase, chunks, flags = word((run, e.CODE)), word((run, e.CHUNKS)), word((run, e.FLAGS))
        own = count_up((run, e.ARRIVALS))
        for _ in range(word((run, e.PHASES))):
            tasks, points, tile = word((phase, e.TASKS)), word((phase, e.POINTS)), word((phase, e.TILE))
            first = phase + 8 * e.PHASE
            end = first + 8 * e.INSTRUCTION * word((phase, e.COUNT))
            for turn in range(chunks):
                chunk = (own + turn) % chunks  # its own first, whose rows are still in its cache
                if count_up((flags, 1 + chunk)):
                    continue
                for task in range(chunk * tasks // chunks, (chunk + 1) * tasks // chunks):
                    indices = loop_indices((phase, task))
                    for point in range(0, points, tile):
                        size = min(tile, points - point)
                        for code in range(first, end, 8 * e.INSTRUCTION):
                            tiled = word((code, e.TILED))
                            rows = size if tiled == e.BY_ROWS else word((code, e.ROWS))
                            inner = size if tiled == e.BY_INNER else word((code, e.INNER))
                            out = address((run, code, 0, chunk, point) + indices)  # noqa: RUF005
                            a = address((run, code, 1, chunk, point) + indices)  # noqa: RUF005
                            b = address((run, code, 2, chunk, point) + indices)  # noqa: RUF005
                            c = address((run, code, 3, chunk, point) + indices)  # noqa: RUF005
                            execute((code, rows, inner, out, a, b, out if point and tiled == e.BY_INNER else c))
                count_up((flags, 0))
            looks = 0
            while latest((flags, 0)) < chunks:
                looks += 1
                if looks > PATIENCE:
                    call((word((run, e.YIELD)),))
            phase, flags = end, flags + 8 * (1 + chunks)
        return version

    try:
        return cfunc("int64(int64)", cache=True, error_model="numpy")(work)
    except (RuntimeError, OSError):  # there is no folder that the cache could be written to
        return cfunc("int64(int64)", error_model="numpy")(work)
