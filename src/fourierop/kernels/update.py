"""The optimiser's step: each matrix's gradient is rotated, scaled by Adam and rotated back while it is in the cache."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from fourierop.kernels import runtime
from fourierop.kernels.program import Layout, Phase, Program, View


class Form(NamedTuple):
    """Of a group of parameters."""

    shapes: tuple[tuple[int, ...], ...]
    matrices: tuple[int, ...]  # the same values as (matrix, row, column)
    sides: tuple[int, ...]  # that are rotated


def update(forms: tuple[Form, ...], numbers: Sequence[float], tensors: Sequence[Tensor]) -> None:
    """`numbers` are β₁, β₂, ε, the signed rate, and what decay leaves of a matrix.

    `tensors` holds, for each group, its two moments, its sides' bases, its parameters and their gradients.
    """
    runtime.load()
    program = _program(forms, runtime.chunks(64 * sum(math.prod(form.matrices) for form in forms)))
    memory = runtime.borrow(program.layout.size)
    program.run(memory, [torch.tensor(numbers, dtype=torch.float32, device="cpu"), *tensors])
    runtime.give_back(memory)


@lru_cache(maxsize=16)
def _program(forms: tuple[Form, ...], chunks: int) -> Program:
    with Layout(chunks) as layout:
        program = Program(layout)
        numbers = program.tensor(5)
        for form in forms:
            count, size = len(form.shapes), form.matrices
            moments = [program.tensor(*size).reshape(count, -1, *size[1:]) for _ in range(2)]
            bases = {side: program.tensor(count, size[side], size[side]) for side in form.sides}
            parameters, gradients = (
                [program.tensor(*shape).reshape(-1, *size[1:]) for shape in form.shapes] for _ in range(2)
            )
            phase = program.phase(size[0] // count)
            spare = [phase.scratch(*size[1:]), phase.scratch(*size[1:])]
            kept = numbers[4:] if len(form.shapes[0]) > 1 else layout.ones(1)
            for n, pair in enumerate(zip(parameters, gradients, strict=True)):
                own = {side: basis[n] for side, basis in bases.items()}
                _move(phase, *pair, [each[n] for each in moments], own, numbers[:4], kept, spare)
    return program


def _move(
    phase: Phase,
    parameter: View,
    gradient: View,
    moments: list[View],
    bases: dict[int, View],
    numbers: View,
    kept: View,
    spare: list[View],
) -> None:
    def rotated(values: View, side: int, basis: View) -> View:
        spare.reverse()
        phase.product(spare[0], *((basis, values) if side == 1 else (values, basis)))
        return spare[0]

    move = gradient
    for side, basis in bases.items():
        move = rotated(move, side, basis.T if side == 1 else basis)
    if not bases:
        phase.scaled(move := spare[0], phase.layout.ones(1), gradient)
    phase.adam(move, moments[0], moments[1], numbers)
    for side, basis in bases.items():
        if side == 2:
            phase.transposed(basis := phase.scratch(*basis.shape), bases[side])
        move = rotated(move, side, basis)
    phase.scaled(parameter, kept, parameter, move)
