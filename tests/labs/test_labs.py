import json

import numpy as np
import pytest
import torch
from torch.nn import functional

import fourierop as fo
from fourierop.cli import main
from fourierop.data.subsets import subset
from fourierop.labs import beam, burgers, plate, rod, string, string_physics, textbook
from fourierop.labs.lab import Lab

BOTH = ["network alone", "model"]


def derivative(values, order, step, axis):
    """Central differences, at the points that have `order` // 2 neighbours on each side."""
    return np.diff(values, order, axis) / step**order


def assert_close(found, expected, share):
    assert np.linalg.norm(found - expected) < share * np.linalg.norm(expected)


def test_the_beams_deflection_solves_its_equation():
    data, h = beam.runs(5, seed=0, points=401), 1 / 400
    q, y = data.inputs["q"], data.outputs["y"]
    assert_close(derivative(y, 4, h, 1), -q[:, 2:-2], 1e-3)
    for order, end in ((0, 0), (1, 0), (2, -1), (3, -1)):
        slopes = derivative(y, order, h, 1)
        assert np.abs(slopes[:, end]).max() < 0.02 * np.abs(slopes).max()


@pytest.mark.parametrize(("lab", "points"), [(rod, 801), (string, 801), (plate, 201)])
def test_the_solutions_in_time_solve_their_equations(lab, points):
    h, dt = 1 / (points - 1), 1e-5
    data = lab.runs(2, seed=0, times=np.array([0.01 - dt, 0.01, 0.01 + dt, 0, dt]), points=points)
    before, u, after, first, second = data.outputs["u"].swapaxes(0, 1)
    inner = (slice(None), *[slice(1, -1)] * data.grid.ndim)
    curvature = sum(np.roll(u, 1, d) - 2 * u + np.roll(u, -1, d) for d in range(1, u.ndim)) / h**2
    change = (after - 2 * u + before) / dt**2 if lab is string else (after - before) / (2 * dt)
    assert_close(change[inner], curvature[inner], 1e-3)
    np.testing.assert_allclose(first, data.inputs["u0"], atol=1e-12)
    assert np.abs(u[:, [0, -1]]).max() < 1e-12
    if lab is string:
        assert np.abs(second - first).max() < 0.01 * dt  # from rest


def test_each_training_run_is_the_solution_at_its_own_time():
    for lab in (rod, plate):
        each = lab.runs(3, seed=0)
        every = lab.runs(3, seed=0, times=each.time).outputs["u"]
        np.testing.assert_allclose(each.outputs["u"], every[np.arange(3), np.arange(3)], atol=1e-12)


def test_the_textbook_recipe_is_the_classical_network():
    """Against FFTs written out: raw inputs, 8 zero cells through all four layers, and x(1 − x) on the output."""
    data = rod.runs(50, seed=0)
    surrogate = textbook.fit(data, modes=8, steps=1, seed=0, envelope="x * (1 - x)", progress=False)
    network, x = surrogate.operator.network, torch.linspace(0, 1, 128)
    u0, t = torch.tensor(data.inputs["u0"]).float(), torch.tensor(data.time / data.time.max()).float()
    v = functional.pad(network.lift(torch.stack(torch.broadcast_tensors(u0, 2 * x - 1, t[:, None]), -1)), (0, 0, 0, 8))
    for layer, (spectral, pointwise) in enumerate(zip(network.spectral, network.pointwise, strict=True)):
        weights = torch.complex(spectral.weight, spectral.imaginary)
        parts = torch.view_as_real(weights)  # one step moves each by at most 1e-3
        assert -0.0011 < parts.min() < 0.002
        assert 1 / 32 - 0.002 < parts.max() < 1 / 32 + 0.0011
        mixed = torch.einsum("bki,kio->bko", torch.fft.rfft(v, dim=1)[:, :8], weights)
        v = torch.fft.irfft(mixed, 136, dim=1) + pointwise(v)
        v = functional.gelu(v) if layer < 3 else v
    expected = network.output(functional.gelu(network.hidden(v[:, :128])))[..., 0] * x * (1 - x)
    assert (len(network.spectral), *network.hidden.weight.shape) == (4, 128, 32)
    np.testing.assert_allclose(surrogate.predict(data.inputs, data.time)["u"], expected, atol=1e-5)


def test_the_command_prints_the_errors_of_the_model_that_it_writes(tmp_path, capsys):
    for status in (0, 1):  # the second time, the files exist
        with pytest.raises(SystemExit, match=str(status)):
            main(["lab", "rod", "--steps", "5", "--out", str(tmp_path), "--json"])
    printed = capsys.readouterr()
    figures, test = json.loads(printed.out), rod.runs(400, seed=1, times=rod.TEST_TIMES)
    u = fo.load(tmp_path / "model.safetensors").predict(test.inputs, test.time, check=False)["u"]
    errors = np.linalg.norm(u - test.outputs["u"], axis=2) / np.linalg.norm(test.outputs["u"], axis=2)
    np.testing.assert_allclose(figures["errors"]["model"], errors.mean(axis=0), rtol=0.05)
    assert errors.mean(axis=0).max() < 0.004
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("against time", "Exact against predicted", "data:image/gif"))
    assert max(figures["linear_errors"]) < 0.004 < min(figures["errors"]["network alone"])  # after five steps
    assert all(label in text for label in ("linear part alone", "network alone") for text in (page, printed.err))


def test_the_burgers_labs_network_learns_what_the_linear_part_cannot(monkeypatch):
    runs = burgers.runs
    monkeypatch.setattr(burgers, "runs", lambda samples, seed, times: runs(samples // 15 or 1, seed, times, 32))
    monkeypatch.setattr(
        fo, "fit", lambda data, fit=fo.fit, **budget: fit(data, recipe=fo.Recipe(width=16, depth=2), **budget)
    )
    monkeypatch.setattr("fourierop.report.sections.animation", lambda *given: None)  # slow, and the rod has one too
    lab = Lab(steps=80)
    lab.run("burgers")
    assert np.mean(lab.figures["errors"]["model"]) < 0.5 * np.mean(lab.figures["linear_errors"])
    with pytest.raises(fo.InputError, match="no textbook recipe"):
        Lab(textbook=True).run("burgers")


@pytest.mark.parametrize(
    ("module", "classical", "labels"),
    [
        (beam, False, BOTH),
        (beam, True, ["model"]),
        (string, False, BOTH),
        (string, True, ["plain time", "cosines"]),
        (string_physics, False, BOTH),
        (string_physics, True, ["data alone", "data and physics"]),
        (plate, False, BOTH),
        (plate, True, ["model"]),
    ],
)
def test_each_lab_trains_models_that_take_its_test_set(module, classical, labels, monkeypatch):
    if module is plate:  # fewer points, as only the wiring is tested here
        monkeypatch.setattr(plate.runs, "__defaults__", (None, 17))
    lab, shown = Lab(textbook=classical, steps=1), {}
    monkeypatch.setattr(lab, "present", lambda models, test, film=None: shown.update(models=models, test=test))
    module.run(lab)
    assert list(shown["models"]) == labels
    assert classical or not shown["models"]["network alone"].summary["linear_used"]
    batch = subset(shown["test"], range(2))
    for model in shown["models"].values():
        (values,) = model.predict(batch, check=False).values()
        assert np.isfinite(values).all()
        assert (classical and module is beam) or not values.reshape(-1, *batch.grid.shape)[:, 0].any()  # the wall
