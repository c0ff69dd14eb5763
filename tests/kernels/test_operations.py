"""Each operation against NumPy, on arrays that end at pages which may not be touched."""

import ctypes
import math
import mmap
import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from fourierop.kernels import runtime
from fourierop.kernels.program import Layout, Program

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs mprotect")
examples = settings(max_examples=60, deadline=None, derandomize=True, database=None)
sizes = st.integers(1, 70)


def fenced(values, at_end):
    """A copy that touches a protected page on one side, and NaN on the other."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.float32)
    inside = whole[mmap.PAGESIZE // 4 : -mmap.PAGESIZE // 4]
    inside[:] = np.nan
    for page in (whole.ctypes.data, inside.ctypes.data + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    own = (inside[-values.size :] if at_end else inside[: values.size]).reshape(values.shape)
    own[...] = values
    return torch.from_numpy(own)


def ran(write, shapes, at_end, scale=1.0, **phase):
    """Random arrays of these shapes, before and after the instructions."""
    runtime.load()
    before = [scale * np.random.default_rng(n).normal(size=each).astype(np.float32) for n, each in enumerate(shapes)]
    with Layout(1) as layout:
        program = Program(layout)
        write(program.phase(**phase), *(program.tensor(*shape) for shape in shapes))
    after = [fenced(each, at_end) for each in before]
    program.run(np.empty(layout.size, np.float32), after)
    return [each.astype(float) for each in before], [each.numpy() for each in after]


def assert_close(found, expected):
    assert np.abs(found - expected).max() < 2e-6 * max(1, np.abs(expected).max())


@examples
@given(sizes, sizes, sizes, st.sampled_from([1, 1, 4, 8, 16]), st.booleans(), st.booleans())
def test_product(rows, inner, columns, period, adds, at_end):
    columns = -(-columns // period) * period

    def write(phase, out, a, b):
        left = a.swapaxes(0, 1) if period > 1 else a[..., 0].T
        phase.product(out, left, b, out if adds else None, period)

    (out, a, b), after = ran(write, [(rows, columns), (inner, rows, period), (inner, columns)], at_end)
    assert_close(after[0], np.einsum("krc,kc->rc", a[..., np.arange(columns) % period], b) + adds * out)


@examples
@given(sizes, sizes, sizes, sizes, st.booleans())
def test_tiles_of_points_add_up(points, tile, rows, columns, at_end):
    def write(phase, out, a, b):
        phase.gelu(v := phase.scratch(phase.tile, columns), b)
        phase.sum_over_points(out, a.T, v)

    shapes = [(rows, columns), (points, rows), (points, columns)]
    (_, a, b), after = ran(write, shapes, at_end, points=points, tile=tile)
    assert_close(after[0] / 2, a.T @ (b * special.ndtr(b)) / 2)


@examples
@given(sizes, sizes, st.sampled_from([0.1, 1.0, 4.0, 1e20]), st.booleans())
def test_gelu_and_its_derivative(rows, columns, scale, at_end):
    def write(phase, x, gradient, first, second, d_x):
        phase.gelu(first, x)
        phase.gelu_back(second, x, gradient, d_x)

    (x, gradient, *_), after = ran(write, [(rows, columns)] * 5, at_end, scale)
    assert_close(after[2], x * special.ndtr(x))
    assert_close(after[3], x * special.ndtr(x))
    assert_close(after[4] / gradient / 2, (special.ndtr(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)) / 2)


def test_gelu_passes_nan_on():
    _, after = ran(lambda phase, x: phase.gelu(x, x), [(3, 15)], True, np.nan)
    assert np.isnan(after[0]).all()


@examples
@given(sizes, sizes, st.booleans())
def test_operations_on_rows(rows, columns, at_end):
    def write(phase, a, b, factors, turned, sums):
        phase.transposed(turned, a)
        phase.dots(sums, a, b, factors)
        phase.scaled(a, factors, a, b)

    (a, b, factors, *_), after = ran(write, [*[(rows, columns)] * 2, (rows, 1), (columns, rows), (rows, 1)], at_end)
    assert np.array_equal(after[3], a.T)
    assert_close(after[4], (a * b).sum(1, keepdims=True) + factors)
    assert_close(after[0], factors * a + b)


@pytest.mark.parametrize(
    "write",
    [
        lambda phase, a, b: phase.product(a, a, b),
        lambda phase, a, b: phase.product(a[:, :3], a[:, :3], a.T[:3]),
        lambda phase, a, b: phase.gelu(a, b),
        lambda phase, a, b: phase.gelu(a[:, :4], b[:3]),
        lambda phase, a, b: phase.transposed(a, b),
    ],
)
def test_operands_that_do_not_fit_are_refused(write):
    with pytest.raises(ValueError, match="do not suit"):
        ran(write, [(3, 5), (4, 4)], True)


@pytest.mark.parametrize("tensor", [torch.zeros(3, 3), torch.zeros(4, 3).T, torch.zeros(3, 4).half()])
def test_tensors_that_do_not_fit_are_refused(tensor):
    with Layout(1) as layout:
        program = Program(layout)
        program.phase().gelu(*[program.tensor(3, 4)] * 2)
    with pytest.raises(ValueError, match="The kernels"):
        program.run(np.empty(0, np.float32), [tensor])
