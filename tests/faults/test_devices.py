"""Every feature keeps its tensors on one device. Without a CUDA device, a stand-in enforces torch's rules for that."""

import gc
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import Tensor, distributed
from torch.overrides import TorchFunctionMode

import fourierop as fo
from fourierop.models import UShapedFNO
from fourierop.training.team import Team

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.errors.ExtrapolationWarning")
CUDA = torch.device("cuda", 0)
LINE = fo.Grid(x=fo.Axis(16, boundary="periodic"))
PLANE = fo.Grid(x=fo.Axis(8, boundary="dirichlet", placement="centres"), y=fo.Axis(8, boundary="periodic"))
TIMES = np.linspace(0, 1, 4)
CROSSING = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}


def tensors(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors(each)]
    return [value] if isinstance(value, Tensor) else []


def on_cuda(tensor):
    return tensor is not None and getattr(tensor.untyped_storage(), "on_cuda", False)


def placed(value, cuda):
    for tensor in tensors(value):
        tensor.untyped_storage().on_cuda = cuda
    return value


def names_cuda(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_cuda = names_cuda(device)


class StandIn(TorchFunctionMode):
    """Computes on the CPU, and marks the memory of the tensors that would be on the device."""

    def __init__(self):
        super().__init__()
        self.called = set()  # the functions that ran on the device

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__":
            return self.attribute(func, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.moved(name, *args, **kwargs)
        if func is torch.autograd.grad:
            found = func(*args, **kwargs)
            return tuple(placed(each, on_cuda(at)) for each, at in zip(found, tensors(args[1]), strict=True))
        if name == "pin_memory":
            return args[0].clone()
        if name in CROSSING or name == "_parse_to":
            return func(*args, **kwargs)

        given = tensors([args, kwargs])
        if name in ("__getitem__", "__setitem__") and on_cuda(args[0]):
            given = [args[0]]  # indices and values may come from the host
        cuda = any(map(on_cuda, given))
        if cuda and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the device cannot become an array.")
        if cuda and any(not on_cuda(tensor) and (tensor.ndim or self.changes(name, args, tensor)) for tensor in given):
            raise RuntimeError(f"{name} got tensors on two devices.")
        if kwargs.get("device") is not None:
            cuda = names_cuda(kwargs["device"])
            kwargs["device"] = "cpu" if cuda else kwargs["device"]
            if name in ("as_tensor", "asarray") and cuda != any(map(on_cuda, given)):
                return placed(func(*args, **kwargs).clone(), cuda)
        if kwargs.get("generator") is not None and getattr(kwargs["generator"], "on_cuda", False) != cuda:
            raise RuntimeError(f"{name} got the generator of another device.")
        if not cuda:
            return func(*args, **kwargs)
        self.called.add(name)
        if name == "irfft":
            assert not args[0].imag.select(kwargs.get("dim", -1), 0).any(), "cuFFT does not always ignore this part"
        return placed(func(*args, **kwargs), True)

    @staticmethod
    def changes(name, args, tensor):
        return name.endswith("_") and not name.endswith("__") and tensor is args[0]

    @staticmethod
    def attribute(getter, tensor):
        name = getter.__self__.__name__
        if name in ("device", "is_cuda", "is_cpu") and on_cuda(tensor):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]
        return placed(getter(tensor), on_cuda(tensor)) if name == "grad" else getter(tensor)

    @staticmethod
    def moved(name, tensor, *args, device=None, dtype=None, copy=False, non_blocking=False, **layout):
        for each in args:
            if isinstance(each, Tensor):
                device, dtype = "cuda" if on_cuda(each) else "cpu", each.dtype
            device = each if isinstance(each, str | torch.device) else device
            dtype = each if isinstance(each, torch.dtype) else dtype
        device = name if name in ("cpu", "cuda") else device
        cuda = on_cuda(tensor) if device is None else names_cuda(device)
        return placed(tensor.to(dtype or tensor.dtype, copy=copy or cuda != on_cuda(tensor), **layout), cuda)


@pytest.fixture
def stand_in(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("there is a real device")

    def capture(function, examples, **options):
        assert not gc.isenabled(), "collecting a dead graph would break this capture"
        return function

    answers = {"is_available": True, "current_device": 0, "device_count": 1, "mem_get_info": (1 << 34, 1 << 34)}
    for name, answer in (answers | {"is_bf16_supported": True, "device": nullcontext()}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", capture)
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow in a process that has run many tests
    with StandIn() as mode:
        yield mode
    assert mode.called
    assert gc.isenabled()


@pytest.fixture
def fit(request):
    if not torch.cuda.is_available():
        request.getfixturevalue("stand_in")

    def trained(data, model="fno", train=fo.fit, recipe=None, **options):
        recipe = fo.Recipe(**{"width": 8, "depth": 2, "modes": 3, "batch": 4} | (recipe or {}))
        return train(data, model, steps=4, recipe=recipe, device="cuda", progress=False, **options).to("cuda")

    return trained


@pytest.fixture
def steady(smooth_fields):
    def data(grid, runs=12):
        a, p = smooth_fields(grid, runs), np.linspace(1, 2, runs)
        return fo.Dataset(grid, {"a": a}, {"u": np.tanh(a.T * p).T}, params={"p": p})

    return data


def assert_as_on_the_cpu(model, ask):
    found, expected = ask(model), ask(model.to("cpu"))
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, equal_nan=False)


def test_the_stand_in_refuses_what_a_device_would(stand_in):
    there = torch.ones(2, device="cuda")
    assert (2 * there[1:] + torch.tensor(1.0)).device == CUDA
    assert there.cpu().numpy().sum() == 2
    for fault in (
        lambda: there @ torch.eye(2),
        lambda: torch.cat([there, there.cpu()]),
        lambda: torch.ones(2)[there.long()],
        lambda: torch.zeros(()).add_(there.sum()),
        lambda: torch.randn(2, device="cuda", generator=torch.Generator()),
        lambda: np.asarray(there),
    ):
        with pytest.raises((RuntimeError, TypeError), match="device"):
            fault()


@pytest.mark.parametrize("kind", ["fno", "factorized", "u-shaped", "transform-once", "learned-basis", "kernel"])
def test_fit_and_predict(fit, steady, smooth_fields, kind):
    model, finer = fit(steady(PLANE), kind), smooth_fields(PLANE.resized([10, 12]), 2)
    assert_as_on_the_cpu(model, lambda m: m.predict({"a": finer}, params={"p": 1.5}, at=[[0.3, 0.4], [0.1, 0.9]]))


def test_many_modes(fit, steady):
    data = steady(fo.Grid(x=fo.Axis(192, boundary="periodic")))
    model = fit(data, recipe={"modes": 96, "linear": False})
    assert_as_on_the_cpu(model, lambda m: m.predict(data.inputs, params=data.params))


@pytest.mark.parametrize("linear", [None, False])
def test_physics(fit, smooth_fields, linear):
    a = smooth_fields(LINE, 12)
    data = fo.Dataset(LINE, {"a": a}, {"u": a[:, None] * np.exp(-TIMES)[:, None]}, TIMES)
    model = fit(data, recipe={"linear": linear}, physics=fo.Physics(lambda f: f.d("u", t=1) - 0.01 * f.d("u", x=2)))
    assert_as_on_the_cpu(model, lambda m: m.predict({"a": a}, 0.5))


def test_stepping(fit, smooth_fields):
    u = np.tanh(smooth_fields(LINE, 12)[:, None] * (1 + TIMES)[:, None])
    data = fo.Trajectories(LINE, {"u": u}, TIMES)
    model = fit(data, stepping=fo.Stepping(strides=2, noise=0.01, unroll=2))
    assert_as_on_the_cpu(model, lambda m: m.rollout({"u": u[:, 0]}, 3) | {"error": fo.evaluate(m, data).error})


def test_masks_walls_and_symmetries(fit, smooth_fields):
    a, mask = smooth_fields(PLANE, 12), np.arange(64).reshape(8, 8) != 28
    u = np.tanh(a[:, None] * (1 + TIMES)[:, None, None])
    data = fo.Dataset(PLANE, {"a": a}, {"u": u}, TIMES, mask=mask, walls={"u": "a"}, symmetries=["mirror x", "shift y"])
    model = fit(data, recipe={"linear": True})
    assert_as_on_the_cpu(model, lambda m: m.predict({"a": a}, 0.5) | {"error": fo.evaluate(m, data).error})


@pytest.mark.parametrize("method", ["laplace", "ensemble"])
def test_bands(fit, steady, method):
    data = steady(LINE, 60)
    model = fo.calibrate(fit(data, train=fo.fit_with_uncertainty, recipe={"linear": True}, method=method), data)
    assert len(fo.rank(model, fo.Dataset(LINE, data.inputs, params=data.params), 3)) == 3
    assert_as_on_the_cpu(model, lambda m: m.predict(data.inputs, params=data.params, interval=0.9))


def test_design(fit, steady):
    data, vary = steady(LINE), {"a": fo.Free(smoothness=1e-3), "p": (1, 2)}

    def solver(case):
        return {"u": np.tanh(case["a"] * case["p"])}

    design = fo.optimise(
        fit(data), lambda v: v["u"].mean(), vary, data=data, starts=2, steps=2, rounds=1, solver=solver
    )
    assert design.solved == pytest.approx(solver(design.values)["u"].mean(), abs=1e-6)


@pytest.mark.parametrize("axes", ["x", "xy", "xyz"])
def test_stencils_avoid_cudnn_which_rounds_to_tf32(stand_in, axes):
    grid = fo.Grid(**{name: fo.Axis(6 + n, boundary="periodic" if n == 1 else "free") for n, name in enumerate(axes)})
    network, x = UShapedFNO(grid, 2, 1, modes=2, width=4, depth=1), torch.rand(2, *grid.shape, 2)
    expected = network(x)
    torch.testing.assert_close(network.to("cuda")(x.to("cuda")).cpu(), expected)
    assert not any(name.startswith("conv") for name in stand_in.called)


@pytest.mark.parametrize(("backends", "device"), [("cuda:nccl", "cuda"), ("cpu:gloo,cuda:nccl", "cpu")])
def test_sums_go_to_a_device_that_the_callers_process_group_serves(stand_in, monkeypatch, backends, device):
    group = {"is_initialized": True, "get_rank": 0, "get_world_size": 2, "get_backend": "undefined"}
    for name, answer in (group | {"get_backend_config": backends}).items():
        monkeypatch.setattr(distributed, name, lambda answer=answer: answer)
    monkeypatch.setattr(distributed, "all_reduce", lambda sums: sums.mul_(torch.full((1,), 2, device=device)))
    assert Team("cuda").total(torch.ones(1, device="cuda").tolist()) == [2]
