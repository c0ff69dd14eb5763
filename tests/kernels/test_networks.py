"""Whole networks and the optimiser on the kernels, against plain torch in float64."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad

import fourierop as fo
from fourierop.bases import BASES
from fourierop.kernels import runtime
from fourierop.kernels.program import Program
from fourierop.models.mesh import MeshFNO
from fourierop.training.soap import Soap

examples = settings(max_examples=25, deadline=None, derandomize=True, database=None)
GUARD = 64


@pytest.fixture(autouse=True, scope="module")
def runs():
    """Counts the programs, which run on three threads with NaN around each array and in all the memory they borrow."""
    run, borrow, count = Program.run, runtime.borrow, []

    def guarded(program, memory, tensors):
        wholes = [torch.full((each.numel() + 2 * GUARD,), torch.nan) for each in tensors]
        copies = [w[GUARD:-GUARD].view(t.shape).copy_(t.detach()) for w, t in zip(wholes, tensors, strict=True)]
        run(program, memory, copies)
        assert np.isnan(memory[program.layout.size :]).all()
        for tensor, own, whole in zip(tensors, copies, wholes, strict=True):
            assert torch.cat([whole[:GUARD], whole[-GUARD:]]).isnan().all()
            tensor.detach().numpy()[...] = own.numpy()
        count.append(1)

    def poisoned(size):
        (memory := borrow(size + GUARD)).fill(np.nan)
        return memory

    runtime.load()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Program, "run", guarded)
        patch.setattr(runtime, "borrow", poisoned)
        patch.setattr(runtime, "chunks", lambda work: 3)
        yield count


def assert_close(found, expected):
    assert (found.detach() - expected.detach()).norm() <= 1e-5 * expected.detach().norm()


def lively(model):
    """With weights that make every path count, and no output or gradient a near cancellation."""
    if model.conditioner:
        torch.nn.init.normal_(model.conditioner.head.weight, std=0.1)
    for weight in (model.output.weight, model.output.bias):
        weight.detach().abs_()
    return model


def assert_equals_the_reference(model, x, runs, wants_input=True):
    scalars = torch.randn(len(x), model.scalars) if model.scalars else None
    exact, before = copy.deepcopy(model).double(), len(runs)
    found, expected = (each(x.requires_grad_(wants_input), scalars) for each in (model, exact))
    probe = 1 + torch.randn_like(found)
    assert_close(found, expected)
    with torch.no_grad():
        assert_close(model(x, scalars), expected)
    ours, theirs = (
        torch.autograd.grad((y * probe).sum(), [t for t in (x, *each.parameters()) if t.requires_grad])
        for y, each in ((found, model), (expected, exact))
    )
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair)
    assert len(runs) >= before + 3


def grid_of(shape):
    return fo.Grid(**{name: fo.Axis(n) for name, n in zip("xyzw", shape, strict=False)})


@pytest.mark.parametrize(("axes", "longest"), [(1, 300), (2, 23), (3, 9), (4, 6)])
@settings(examples, max_examples=12)
@given(data=st.data())
def test_a_network_on_a_grid(axes, longest, runs, data):
    def each(strategy):
        return data.draw(st.lists(strategy, min_size=axes, max_size=axes))

    torch.manual_seed(0)
    shape, basis = (
        each(st.integers(4, longest)),
        each(st.sampled_from(["mixed", "fourier"]) | st.sampled_from([*BASES])),
    )
    classes = 2 ** basis.count("mixed")
    width = classes * data.draw(st.integers(-(-3 // classes), 50 // classes))
    batch, inputs, outputs, depth, scalars = (data.draw(st.integers(1, most)) for most in (4, 10, 9, 3, 2))
    options = {"projection": data.draw(st.integers(3, 70)), "scalars": scalars - 1, "basis": basis}
    model = lively(fo.FNO(grid_of(shape), inputs, outputs, each(st.integers(1, 6 - axes)), width, depth, **options))
    wants_input, learns = data.draw(st.sampled_from([(True, True), (False, True), (True, False)]))
    assert_equals_the_reference(model.requires_grad_(learns), torch.randn(batch, *shape, inputs), runs, wants_input)


@pytest.mark.parametrize(
    ("basis", "axes"), [*((name, 1) for name in BASES), ("mixed", 3), ("mixed", 4), ("fourier", 4)]
)
def test_every_basis(basis, axes, runs):
    torch.manual_seed(0)
    shape = [147] if axes == 1 else [5, 4, 6, 5][:axes]
    model = lively(fo.FNO(grid_of(shape), 2, 1, 2 + 5 * (axes == 1), 16, 2, scalars=1, basis=basis))
    assert_equals_the_reference(model, torch.randn(2, *shape, 2), runs)


@settings(examples, max_examples=12)
@given(st.integers(1, 3), st.integers(5, 300), st.integers(3, 50), st.integers(1, 3), st.integers(0, 1))
def test_a_network_on_a_mesh(runs, axes, points, width, depth, scalars):
    torch.manual_seed(0)
    model = lively(MeshFNO(grid_of([points]), 7, 2, [3] * axes, width, depth, scalars=scalars))
    x = torch.cat([2 * torch.rand(3, points, 5) - 1, torch.rand(3, points, 2) / points], -1)
    assert_equals_the_reference(model, x, runs, wants_input=False)


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_threads_share_one_mesh(threads, runs, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(runtime, "chunks", lambda work: threads)
    model = lively(MeshFNO(grid_of([251]), 5, 1, [3, 3], 20, 2, scalars=1))
    x = torch.cat([2 * torch.rand(1, 251, 3) - 1, torch.rand(1, 251, 2) / 251], -1)
    assert_equals_the_reference(model, x, runs, wants_input=False)


@pytest.fixture
def pair():
    torch.manual_seed(0)
    model = lively(fo.FNO(grid_of([9, 7]), 1, 1, 3, 8, 2, projection=8, basis=["mixed", "fourier"]))
    return model, copy.deepcopy(model).double(), torch.randn(2, 9, 7, 1, requires_grad=True)


def test_second_derivatives_through_two_passes(pair):
    *models, x = pair
    results = []
    for model in models:
        (gradient,) = torch.autograd.grad(model(model(x)).square().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(gradient.square().sum(), [x, *model.parameters()]))
    for found, expected in zip(*results, strict=True):
        assert (found - expected).norm() < 1e-4 * expected.norm()


def test_passes_that_overlap_or_repeat(pair):
    *models, x = pair
    ours, theirs = (model(model(x)).square().sum() for model in models)
    (expected,) = torch.autograd.grad(theirs, x)
    for _ in range(2):
        assert_close(torch.autograd.grad(ours, x, retain_graph=True)[0], expected)


def test_transforms_and_forward_derivatives(pair):
    model, exact, x = pair
    assert_close(torch.vmap(lambda factor: factor * model(x))(torch.ones(2))[1], exact(x))
    assert_close(torch.vmap(model)(x[:, None])[:, 0], exact(x))
    ours, theirs = (torch.autograd.functional.jacobian(each, x[:1], vectorize=True) for each in (model, exact))
    assert_close(ours, theirs)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(model(forward_ad.make_dual(x[:1], x[1:]))).tangent
    assert_close(tangent, torch.tensordot(theirs, x[1:], 4))


def test_python_threads_share_a_network(pair):
    model, _, x = pair

    def gradient(factor):
        return torch.autograd.grad(model(factor * x).square().sum(), model.lift.weight)[0]

    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(gradient, range(24)), map(gradient, range(24))))


@pytest.mark.parametrize("rotate", [False, True])
def test_the_optimisers_update(rotate, runs):
    torch.manual_seed(0)
    shapes = [(), (7,), (7,), (1, 9), (9, 9), (9, 9), (300, 5), (5, 300), (11, 6, 13), (2, 3, 20, 20)]
    ours = [torch.randn(shape) for shape in shapes]
    theirs, before = [each.double() for each in ours], len(runs)
    optimisers = [Soap(each, 0.1, rotate) for each in (ours, theirs)]
    for step in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.double()
        for optimiser in optimisers:
            optimiser.step(0.1)
        if not step:  # an eigenvector's sign is free, and so is a null space's basis
            optimisers[1].restore(optimisers[0].state())
            for one, other in zip(ours, theirs, strict=True):
                other.copy_(one)
    assert len(runs) == before + 4
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair)
