"""The CUDA path: what can be shown without a device, then what needs one."""

import gc
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import fourierop as fo
from fourierop.layers import constants, modes
from fourierop.surrogate.loader import Loader
from fourierop.training.graphs import graphed
from fourierop.training.trainer import Trainer

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
GRID = fo.Grid(x=fo.Axis(12, boundary="dirichlet", placement="centres"), y=fo.Axis(8, boundary="periodic"))


@pytest.fixture(params=["walls", "stepper", "physics"])
def job(request, smooth_fields):
    """Between them, these use everything that a training step can do."""
    a, t = smooth_fields(GRID, 12), np.linspace(0, 1, 4)
    u = np.tanh(a[:, None] * (1 + t)[:, None, None])
    if request.param == "walls":
        more = {"mask": np.arange(96).reshape(12, 8) != 44, "walls": {"u": "a"}, "symmetries": ["mirror x", "shift y"]}
        return fo.Dataset(GRID, {"a": a}, {"u": u}, t, **more), {"linear": True}
    if request.param == "stepper":
        return fo.Trajectories(GRID, {"u": u}), {"stepping": fo.Stepping(strides=2, noise=0.01, unroll=2)}
    physics = fo.Physics(lambda f: f.d("u", t=1) - f.d("u", x=2) - f.d("u", y=2))
    return fo.Dataset(GRID, {"a": a}, {"u": u}, t), {"physics": physics}


@pytest.fixture
def plain_torch(monkeypatch):
    """The CPU stands in for a device, whose tensors the CPU's kernels never take."""
    monkeypatch.setattr("fourierop.kernels.runtime.plain", lambda tensors: False)


class Waits(TorchDispatchMode):
    """Records operations for which the host would wait for a device: reading a value, or sending an array."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__.split(".")[0]
        masked = name == "index" and any(index is not None and index.dtype == torch.bool for index in args[1])
        if masked or name in ("_local_scalar_dense", "nonzero", "equal", "lift_fresh"):
            self.found.append(name)
        return operation(*args, **(kwargs or {}))


def test_a_step_neither_reads_values_nor_builds_tensors_on_the_host(tiny_fit, job, plain_torch, monkeypatch):
    waits, step, read, reads = Waits(), Trainer._step, Loader.send, []

    def counted(*given):
        before = len(waits.found)
        values = read(*given)
        del waits.found[before:]  # a batch travels from pinned memory, without waiting
        reads.append(values)
        return values

    def watched(self, *given):
        with waits if self.state.step == 3 else nullcontext():
            step(self, *given)

    monkeypatch.setattr(Loader, "send", counted)
    monkeypatch.setattr(Trainer, "_step", watched)
    tiny_fit(job[0], steps=10, **job[1])
    assert reads
    assert waits.found == []


def test_a_graph_keeps_its_constants_and_passes_the_gradients(plain_torch, monkeypatch):
    """With the capture itself left out, since that needs a device."""
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", lambda function, examples, **options: function)
    network, x, scalars = fo.FNO(GRID, 1, 1, 3, 4, 2, scalars=1), torch.ones(2, 12, 8, 1), torch.ones(2, 1)
    expected = torch.autograd.grad(network(x, scalars).square().sum(), list(network.parameters()))
    matrix = weakref.ref(network.modes.on(GRID, x).analyses[0].matrix)

    def forget():
        constants.built.cache_clear()
        modes._plan.cache_clear()
        gc.collect()

    with graphed(network):
        found = torch.autograd.grad(network(x, scalars, GRID).square().sum(), list(network.parameters()))
        forget()
        assert matrix() is not None
    forget()
    assert matrix() is None
    torch.testing.assert_close(found, expected)


@needs_cuda
def test_training_on_cuda_follows_the_cpu(tiny_fit, job):
    data, options = job
    if "stepping" in options:  # the devices draw different noise
        options = {"stepping": fo.Stepping(strides=2, noise=0, unroll=1)}
    cpu, cuda = (tiny_fit(data, steps=20, optimiser="adam", device=d, **options).summary for d in ("cpu", "cuda"))
    assert cuda["curve"][-1]["validation"] == pytest.approx(cpu["curve"][-1]["validation"], rel=0.01)


@needs_cuda
def test_a_step_on_cuda_does_not_synchronise(tiny_fit, job, monkeypatch):
    step = Trainer._step

    def strict(self, *given):
        torch.cuda.set_sync_debug_mode("error" if self.state.step == 3 else "default")
        try:
            step(self, *given)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "_step", strict)
    assert tiny_fit(job[0], steps=10, device="cuda", **job[1]).summary["steps"] == 10


@needs_cuda
def test_a_saved_model_gives_the_same_field_on_8192_points(tiny_fit, data, smooth_fields, tmp_path):
    tiny_fit(data).save(tmp_path / "model")
    a = smooth_fields(data.grid.resized([8192]), 2)
    cpu, cuda = (fo.load(tmp_path / "model", d).predict({"a": a}, params={"gain": 1.5})["u"] for d in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, atol=1e-5)
