import copy
import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

import fourierop as fo
from fourierop.kernels import runtime
from fourierop.layers import transforms
from fourierop.layers.modes import Modes
from fourierop.layers.spectral import SpectralWeights, gate


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["plain", "kernels"])
def _each_path(request, monkeypatch):
    runtime.load()
    monkeypatch.setattr(runtime, "worthwhile", lambda *_: request.param == "kernels")


each_path = pytest.mark.usefixtures("_each_path")


def grid_of(shape, boundary="periodic"):
    return fo.Grid(**{name: fo.Axis(n, boundary=boundary) for name, n in zip("xyzw", shape, strict=False)})


def gap(a, b):
    return float((a - b).detach().norm() / b.detach().norm())


def spectral_layer(x, weights, modes):
    kept = Modes(["fourier"] * len(modes), modes, [0] * len(modes))
    plan, pairing = kept.on(grid_of(x.shape[1:-1]), x), kept.pairing()
    return plan.synthesise(pairing.scatter(weights(pairing.gather(plan.analyse(x)))))


def spectral_by_fft(x, weights, modes):
    """A loop over wavevectors. Where a wavenumber is 0, both of its signs name one wave and share it."""
    dims = tuple(range(1, x.ndim - 1))
    spectrum = torch.fft.rfftn(x, dim=dims)
    mixed = torch.zeros_like(spectrum)
    waves = itertools.product(itertools.product(*map(range, modes)), itertools.product((1, -1), repeat=len(modes) - 1))
    for matrix, (k, signs) in zip(torch.complex(weights.weight, weights.imaginary), waves, strict=True):
        at = (slice(None), *(n * sign for n, sign in zip(k, (*signs, 1), strict=True)))
        mixed[at] += spectrum[at] @ matrix / 2 ** k[:-1].count(0)
    return torch.fft.irfftn(mixed, x.shape[1:-1], dim=dims)


def classical(model, x):
    v = model.lift(x)
    for layer, (weights, pointwise) in enumerate(zip(model.spectral, model.pointwise, strict=True), 1):
        v = spectral_by_fft(v, weights, model.modes.counts) + pointwise(v)
        v = functional.gelu(v) if layer < len(model.spectral) else v
    return model.output(functional.gelu(model.hidden(v)))


def assert_same_with_gradients(first, second, leaves, tolerance):
    probe = torch.randn_like(first)
    assert gap(first, second) < tolerance
    for a, b in zip(*(torch.autograd.grad(y, leaves, probe) for y in (first, second)), strict=True):
        assert gap(a, b) < tolerance


CASES = [
    ((32,), (7,)),
    ((33,), (17,)),
    ((256,), (100,)),
    ((243,), (122,)),
    ((256,), (129,)),
    ((16, 16), (4, 5)),
    ((15, 18), (8, 3)),
    ((8, 9, 10), (3, 2, 4)),
    ((7, 7, 7), (2, 3, 2)),
    ((6, 5, 6, 7), (2, 3, 2, 2)),
]


@pytest.mark.parametrize(("shape", "modes"), CASES)
def test_spectral_layer_equals_the_fft(shape, modes):
    weights = SpectralWeights(Modes(["fourier"] * len(modes), modes, [0] * len(modes)).pairing(), 3)
    x = torch.randn(2, *shape, 3, requires_grad=True)
    ours, reference = spectral_layer(x, weights, modes), spectral_by_fft(x, weights, modes)
    assert_same_with_gradients(ours, reference, [x, *weights.parameters()], 1e-5)


@each_path
@pytest.mark.parametrize(("shape", "modes"), [*CASES[2::2], CASES[-1]])
def test_network_equals_the_classical_one(shape, modes):
    model = fo.FNO(grid_of(shape), 2, 3, modes, width=6, depth=3)
    x = torch.randn(5, *shape, 2, requires_grad=True)
    assert_same_with_gradients(model(x), classical(model, x), [x, *model.parameters()], 1e-5)
    with torch.no_grad():
        assert gap(model(x), classical(model, x)) < 1e-5


@each_path
@pytest.mark.parametrize("outputs", [1, 8])
def test_scalars_and_padding_equal_their_definition(outputs):
    grid = fo.Grid(x=fo.Axis(12, boundary="dirichlet"), y=fo.Axis(14))
    model = fo.FNO(grid, 2, outputs, 3, width=8, scalars=2, basis=["sine", "fourier"])
    torch.nn.init.normal_(model.conditioner.head.weight, std=0.3)
    x, s = torch.randn(5, 12, 14, 2, requires_grad=True), torch.randn(5, 2, requires_grad=True)
    plan, pairing = model.modes.on(grid, x), model.pairing
    margin = (0, 0, 0, plan.shape[1] - 14)
    lift = torch.column_stack([model.lift.weight, model.lift.bias])
    v = functional.pad(model.lift(x), margin)
    for layer, (factors, scale, shift) in enumerate(model.conditioner(s, x)):
        amplitudes = gate(pairing.gather(plan.analyse(v)), factors)
        waves = plan.synthesise(pairing.scatter(model.spectral[layer](amplitudes)))
        scale, shift = scale[:, None, None], shift[:, None, None]
        scaled = v * scale if layer else (functional.pad(functional.pad(x, (0, 1), value=1.0), margin) * scale) @ lift.T
        v = waves + model.pointwise[layer](scaled) + shift
        v = functional.gelu(v) if layer < 3 else v
    expected = model.output(functional.gelu(model.hidden(v)))[:, :, :14]
    assert_same_with_gradients(model(x, s), expected, [x, s, *model.parameters()], 1e-4)
    with torch.no_grad():
        assert gap(model(x, s), expected) < 1e-5


@each_path
def test_fft_and_matrices_are_one_transform(monkeypatch):
    model = fo.FNO(grid_of((12, 10)), 1, 1, (7, 6), width=4)
    x = torch.randn(2, 12, 10, 1, requires_grad=True)
    by_matrix = model(x)
    monkeypatch.setattr(transforms, "FFT_FROM_MODES", 1)
    other = copy.deepcopy(model)
    assert all(isinstance(analysis, transforms.FFT) for analysis in other.modes.on(other.grid, x).analyses)
    assert_same_with_gradients(other(x), by_matrix, [x], 1e-5)


@pytest.mark.parametrize("shape", [(15, 16), (16, 15), (15, 15)])
@pytest.mark.parametrize("sign", [1, -1])
def test_identity_weights_return_the_wave(shape, sign):
    weights = SpectralWeights(Modes(["fourier"] * 2, (3, 3), (0, 0)).pairing(), 1)
    weights.weight.data.fill_(1)
    weights.imaginary.data.zero_()
    x, y = grid_of(shape).mesh()
    wave = torch.tensor(np.cos(2 * np.pi * (y + sign * x)), dtype=torch.float32)[None, ..., None]
    assert gap(spectral_layer(wave, weights, (3, 3)), wave) < 1e-6


def test_a_derivatives_symbol_gives_the_derivative():
    weights = SpectralWeights(Modes(["fourier"], (5,), (0,)).pairing(), 1)
    weights.weight.data.zero_()
    weights.imaginary.data = 2 * torch.pi * torch.arange(5.0).reshape(5, 1, 1)
    x = torch.arange(21.0).reshape(1, 21, 1) / 21
    slope = spectral_layer(torch.sin(6 * torch.pi * x), weights, (5,))
    assert gap(slope, 6 * torch.pi * torch.cos(6 * torch.pi * x)) < 1e-5


def test_shifting_the_input_shifts_the_output():
    model = fo.FNO(grid_of((12, 15)), 2, 1, 4, width=8, scalars=1)
    torch.nn.init.normal_(model.conditioner.head.weight)
    x, s = torch.randn(2, 12, 15, 2), torch.randn(2, 1)
    assert gap(model(x.roll((3, 4), (1, 2)), s), model(x, s).roll((3, 4), (1, 2))) < 1e-5


@pytest.mark.parametrize("basis", ["fourier", "sine", "cosine", "polynomial"])
def test_outputs_converge_with_resolution(basis):
    model = fo.FNO(grid_of((33,), "free"), 1, 1, 6, width=8, basis=basis).double()
    outputs = []
    for cells in (32, 64, 128, 1024):
        x = torch.linspace(0, 1, cells + 1, dtype=torch.float64).reshape(1, -1, 1)
        outputs.append(model(torch.exp(x) * torch.sin(5 * x))[:, :: cells // 32])
    errors = [gap(y, outputs[-1]) for y in outputs[:-1]]
    assert errors[2] < 0.7 * errors[1] < 0.49 * errors[0] < 0.01


def test_padding_touches_only_its_axis():
    model = fo.FNO(grid_of((16, 16)), 1, 1, 4, width=8, padding=(0, 0.25))
    assert [axis.points for axis in model.modes.axes(model.grid)] == [16, 20]
    x = torch.randn(1, 16, 16, 1)
    assert gap(model(x.roll(5, 1)), model(x).roll(5, 1)) < 1e-5
    assert gap(model(x.roll(5, 2)), model(x).roll(5, 2)) > 1e-3


def test_prediction_uses_the_modes_that_fit():
    large = fo.FNO(grid_of((64,)), 1, 1, 32, width=4)
    small = fo.FNO(grid_of((16,)), 1, 1, 9, width=4)
    small.load_state_dict({k: v[:9] if "spectral" in k else v for k, v in large.state_dict().items()})
    x = torch.randn(2, 16, 1)
    assert gap(large(x), small(x)) < 1e-5


def test_autocast_on_awkward_sizes():
    model = fo.FNO(grid_of((20, 20, 10)), 2, 1, 4, width=8)
    x = torch.randn(2, 20, 20, 10, 2)
    gradients = []
    for enabled in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            loss = model(x).float().square().mean()
        gradients.append(torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))]))
    assert 0 < gap(gradients[1], gradients[0]) < 0.05


def test_double_passes_first_and_second_order_checks():
    model = fo.FNO(grid_of((5, 4)), 1, 1, 2, width=3, depth=2, projection=4, scalars=1).double()
    torch.nn.init.normal_(model.conditioner.head.weight)
    given = (torch.randn(2, 5, 4, 1).double().requires_grad_(), torch.randn(2, 1).double().requires_grad_())
    assert torch.autograd.gradcheck(model, given, fast_mode=True)
    assert torch.autograd.gradgradcheck(model, given, fast_mode=True)


@each_path
def test_function_transforms_and_repeated_backward_agree():
    model = fo.FNO(grid_of((8,)), 1, 1, 3, width=4).requires_grad_(False)
    x = torch.randn(1, 8, 1)
    assert gap(torch.func.jacrev(model)(x), torch.autograd.functional.jacobian(model, x)) < 1e-5


def test_full_graph_compile_matches_eager():
    model = fo.FNO(grid_of((15, 18)), 2, 1, 4, width=8, depth=2)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for shape in [(3, 15, 18), (2, 20, 18)]:
        x = torch.randn(*shape, 2, requires_grad=True)
        assert_same_with_gradients(compiled(x), model(x), [x, *model.parameters()], 1e-5)


def test_two_steered_models_compile_as_one_graph():
    first = fo.FNO(grid_of((9, 8), "free"), 1, 1, 3, width=4, depth=1, scalars=1, basis="fourier")
    second = fo.FNO(grid_of((9, 8)), 1, 1, 2, width=4, depth=1)
    torch.nn.init.normal_(first.conditioner.head.weight)

    def both(x, s):
        return second(first(x, s))

    x, s = torch.randn(2, 9, 8, 1), torch.randn(2, 1)
    assert gap(torch.compile(both, fullgraph=True, backend="eager")(x, s), both(x, s)) < 1e-5


def test_export_takes_any_batch():
    model = fo.FNO(grid_of((15, 18)), 2, 1, 4, width=8, depth=2, scalars=1)
    torch.nn.init.normal_(model.conditioner.head.weight)
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(model, (torch.randn(2, 15, 18, 2), torch.randn(2, 1)), dynamic_shapes=(batch, batch))
    for samples in (1, 3):
        x, s = torch.randn(samples, 15, 18, 2), torch.randn(samples, 1)
        assert gap(program.module()(x, s), model(x, s)) < 1e-5


@each_path
def test_an_input_in_any_memory_order_is_left_as_it_was():
    model = fo.FNO(grid_of((9, 8)), 4, 4, 3, width=4)
    x = torch.randn(3, 4, 8, 9).permute(0, 3, 2, 1)
    before = x.clone()
    assert_same_with_gradients(model(x), classical(model, x), list(model.parameters()), 1e-5)
    with torch.inference_mode():
        assert gap(model(x), classical(model, x)) < 1e-5
    assert torch.equal(x, before)


def test_a_large_batch_equals_the_classical_network():
    model = fo.FNO(grid_of((97, 90)), 2, 1, 2, depth=2)
    x = torch.randn(5, 97, 90, 2, requires_grad=True)
    assert_same_with_gradients(model(x), classical(model, x), [x, *model.parameters()], 1e-4)


def test_a_given_grid_is_resized_to_the_input():
    model = fo.FNO(grid_of((15, 18), "free"), 1, 1, 3, width=4, basis="fourier")
    x = torch.randn(2, 18, 15, 1)
    assert torch.equal(model(x, grid=model.grid), model(x))


def test_two_models_round_trip_their_state():
    def pair():
        return torch.nn.Sequential(*(fo.FNO(grid_of((16,)), 1, 1, 4, width=4) for _ in range(2)))

    first, second, x = pair(), pair(), torch.randn(2, 16, 1)
    second.load_state_dict(first.state_dict())
    assert torch.equal(first(x), second(x))


def test_every_parameter_and_every_cell_matters():
    model = fo.FNO(grid_of((16, 16), "dirichlet"), 1, 1, 4, width=8)
    x = torch.randn(1, 16, 16, 1, requires_grad=True)
    model(x)[0, 13, 13].backward()
    assert all(p.grad.abs().max() > 0 for p in model.parameters())
    assert x.grad[0, 2, 2].abs() > 0


def test_channels_first_is_named_as_the_cause():
    with pytest.raises(fo.InputError, match="channels last"):
        fo.FNO(grid_of((16,)), 2, 1, 4)(torch.zeros(1, 2, 16))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("modes", [16, 200])
def test_cuda_agrees_with_the_cpu(modes):
    model = fo.FNO(grid_of((8192,)), 1, 1, modes)
    x = torch.randn(2, 8192, 1)
    assert gap(model(x), model.cuda()(x.cuda()).cpu()) < 1e-4
