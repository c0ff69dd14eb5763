"""Bands and fine-tuning where runs are few, so that a Gaussian process competes and no run is set aside."""

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.active.ranking import _greedy
from fourierop.data.subsets import joined
from fourierop.uncertainty.training import fit_with_spread

pytestmark = pytest.mark.usefixtures("true_defaults")
SMALL = {"recipe": fo.Recipe(width=8, depth=2, modes=6, linear=False, gaussian_process=True), "progress": False}


def waves(runs, seed, rates=(1, 4), points=24):
    grid = fo.Grid(x=fo.Axis(points))
    rate, k = np.random.default_rng(seed).uniform([rates[0], 1], [rates[1], 6], (runs, 2)).T
    u = np.exp(-np.outer(rate, grid["x"].nodes)) + np.sin(np.outer(k * rate**0.5, grid["x"].nodes))
    return fo.Dataset(grid, outputs={"u": u}, params={"rate": rate, "k": k})


def error(model, data):
    truth = data.outputs["u"]
    return np.mean(
        np.linalg.norm(model.predict(data, check=False)["u"] - truth, axis=1) / np.linalg.norm(truth, axis=1)
    )


def held(model, data):
    found = model.predict(data, interval=0.9, check=False)
    return np.mean((found["u_lower"] <= data.outputs["u"]) & (data.outputs["u"] <= found["u_upper"]))


def test_a_process_is_calibrated_on_its_folds_and_uses_every_run():
    models = [fo.fit_with_uncertainty(waves(60, seed), steps=2, seed=seed, **SMALL) for seed in range(3)]
    assert all(each.bands.runs > 50 and len(each.operator.process.centres) == 60 for each in models)
    assert 0.85 < np.mean([held(each, waves(300, 9)) for each in models]) < 0.96


def test_a_network_is_calibrated_on_runs_that_it_has_not_yet_seen(monkeypatch):
    monkeypatch.setattr("fourierop.training.finishing.LEAST_STEPS", 50)
    recipe = fo.Recipe(width=8, depth=2, modes=6, linear=False)
    model = fo.fit_with_uncertainty(waves(60, 0), steps=100, recipe=recipe, progress=False)
    [fold] = model.folds
    assert 9 <= model.bands.runs <= len(fold.held_out) < 15
    assert len(model.summary["runs"]["trained"]) == 60
    assert 0.8 < held(model, waves(300, 9)) < 0.98


def test_an_ensemble_of_processes_has_bands():
    model = fo.fit_with_uncertainty(waves(70, 0), method="ensemble", calibration=40, steps=6, **SMALL)
    assert not model.operator.uses_network
    assert 0.8 < held(model, waves(300, 9)) < 0.98


@pytest.fixture(scope="module", params=["silent", "none", "blended"])
def old(request):
    """A process: beside a silent network, without any, or beside a network and a linear part."""
    recipe = fo.Recipe(width=8, depth=2, modes=6, gaussian_process=True, linear=request.param == "blended")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fourierop.training.blend.CLEARLY", 1e3 if recipe.linear else 1e-3)
        model = fo.fit(waves(30, 0), steps=2, recipe=recipe, progress=False)
    assert model.operator.uses_network == recipe.linear
    model.operator.network = None if request.param == "none" else model.operator.network
    return model


@pytest.mark.parametrize("with_old", [False, True])
def test_more_runs_improve_a_process(old, with_old, tmp_path):
    new, test = waves(30, 1), waves(200, 9)
    tuned = fo.fit(joined([waves(30, 0), new]) if with_old else new, old, steps=2, progress=False)
    tuned.save(tmp_path / "model")
    assert len(tuned.operator.process.centres) == len(tuned.summary["runs"]["trained"]) == 60
    assert error(fo.load(tmp_path / "model"), test) < 0.4 * error(old, test)


@pytest.mark.parametrize("old", ["none"], indirect=True)
def test_a_process_learns_a_far_range_on_another_grid_and_keeps_the_old(old):
    tuned = fo.fit(waves(60, 1, (4, 9), 47), old, steps=2, progress=False)
    before, beyond = waves(200, 9), waves(200, 9, (4, 9))
    assert error(tuned, before) < 1.2 * error(old, before)
    assert error(tuned, beyond) < 0.1 * error(old, beyond)


@pytest.mark.parametrize("old", ["silent", "blended"], indirect=True)
def test_a_process_meets_a_run_in_focus(old):
    new = waves(1, 1, (4.5, 4.6))
    tuned = fo.fit(joined([waves(30, 0), new]), old, steps=2, focus=[30], progress=False)
    assert error(tuned, new) < 0.1 * error(old, new)


def test_a_process_recalls_its_input_fields(smooth_fields):
    grid = fo.Grid(x=fo.Axis(16))

    def runs(count, seed):
        return fo.Dataset(grid, {"a": (a := smooth_fields(grid, count, seed))}, {"u": np.exp(a / 2)})

    first, test = fo.fit(runs(40, 0), steps=2, **SMALL), runs(100, 9)
    assert error(fo.fit(runs(12, 1), first, steps=2, progress=False), test) < error(first, test)


def test_a_process_on_a_mesh_goes_on_with_that_mesh_only():
    def on_mesh(data):
        x = data.grid["x"].nodes
        mesh = fo.Mesh(x[:, None], [("line", np.arange(len(x) - 1)[:, None] + [0, 1])])
        return fo.Dataset(mesh, outputs={"u": data.outputs["u"]}, params=data.params)

    first, test = fo.fit(on_mesh(waves(20, 0)), steps=2, **SMALL), on_mesh(waves(100, 9))
    first.operator.network = None
    for runs in (waves(30, 1), joined([waves(20, 0), waves(30, 1)])):
        assert error(fo.fit(on_mesh(runs), first, steps=2, progress=False), test) < 0.5 * error(first, test)
    with pytest.raises(fo.InputError, match="training mesh only"):
        fo.fit(on_mesh(waves(10, 1, points=30)), first, steps=2, progress=False)


def test_a_network_that_ended_on_all_its_runs_goes_on_with_them(monkeypatch):
    monkeypatch.setattr("fourierop.training.finishing.LEAST_STEPS", 20)
    data, test = waves(30, 0), waves(100, 9)
    first = fo.fit(data, steps=20, recipe=fo.Recipe(width=8, depth=2, modes=6, linear=False), progress=False)
    tuned = fo.fit(data, first, steps=60, progress=False)
    assert error(tuned, test) < 0.9 * error(first, test)
    assert tuned.summary["validation_error"] >= first.summary["validation_error"]


def test_the_first_choice_lowers_the_deviation_over_all_candidates_most():
    """Against conditioning on each candidate directly. A lone outlier is the most doubtful, and teaches the least."""
    places = torch.tensor([0.0, 0.1, 0.2, 0.3, 0.45, 9.0, 1.5], dtype=torch.float64)
    covariance, weights = (-((places[:, None] - places) ** 2)).exp(), torch.tensor([1, 1, 1, 1, 1, 1.5]).double()

    def left(known):
        explained = covariance[:, known] @ covariance[known][:, known].inverse() @ covariance[known]
        return (covariance - explained).diagonal()[:6].clamp(min=0).sqrt() @ weights

    assert _greedy(covariance, weights, 2) == [min(range(6), key=lambda each: left([each, 6])), 5]


def test_a_process_asks_for_runs_in_the_gap_between_its_own():
    first, pool = joined([waves(15, 0, (1, 1.3)), waves(15, 1, (3.7, 4))]), waves(200, 2)
    chosen = fo.rank(fit_with_spread(first, steps=1, **SMALL), pool, 3, solved=first)
    assert (abs(pool.params["rate"][chosen] - 2.5) < 1).all()
    assert np.ptp(pool.params["k"][chosen]) > 2
