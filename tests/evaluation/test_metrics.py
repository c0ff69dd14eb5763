"""Unless a test says otherwise the prediction is the input `a`, so each error is known in closed form."""

import json

import numpy as np
import pytest

import fourierop as fo
from fourierop.evaluation.spectra import energies
from fourierop.surrogate import arguments

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.ExtrapolationWarning")

RING = fo.Grid(x=fo.Axis(256, 0, 5, boundary="periodic"))
LINE = fo.Grid(x=fo.Axis(11))
SIZES = np.arange(1, 11)[:, None] / 100


def wave(k):
    return np.cos(2 * np.pi * k * RING["x"].unit)


@pytest.fixture
def scored(answering):
    def score(grid, guess, truth, **more):
        data = fo.Dataset(grid, {"a": guess}, {"u": np.broadcast_to(truth, guess.shape)}, **more)
        return fo.evaluate(answering(data), data).figures["fields"]["u"]

    return score


def test_a_wave_with_a_ripple(scored):
    figures = scored(RING, wave(1) + SIZES * wave(4), wave(1))
    for metric in ("l2", "variation", "peak", "largest"):
        assert figures[metric] == pytest.approx({"mean": 0.055, "median": 0.055, "worst": 0.1})
    assert figures["h1"]["worst"] == pytest.approx(0.1 * np.hypot(1, 8 * np.pi) / np.hypot(1, 2 * np.pi), rel=1e-3)
    assert figures["worst_sample"] == 9
    assert "boundary" not in figures
    spectrum = figures["spectrum"]
    np.testing.assert_allclose(spectrum["truth"], 0.5 * np.eye(129)[1], atol=1e-12)
    np.testing.assert_allclose(spectrum["error"], 0.5 * np.mean(SIZES**2) * np.eye(129)[4], atol=1e-12)


def test_an_offset_does_not_flatter_the_error_relative_to_the_variation(scored):
    figures = scored(RING, np.full((10, 256), 300.0), 300 + wave(1))
    assert figures["l2"]["mean"] < 0.003
    assert figures["variation"]["mean"] == pytest.approx(1)


def test_the_boundary_is_the_ends_and_the_masks_edge(scored):
    ends, middle = np.isin(np.arange(11), [0, 10]), np.arange(11) == 5
    assert scored(LINE, 2 + SIZES * ends, 2)["boundary"]["worst"] == pytest.approx(0.05)
    assert scored(LINE, 2 + SIZES * ~ends, 2)["boundary"]["worst"] == 0
    guess = np.where(middle, np.nan, 2 + SIZES * np.isin(np.arange(11), [4, 6]))
    figures = scored(LINE, guess, np.where(middle, np.nan, 2), mask=~middle)
    assert figures["boundary"]["worst"] == pytest.approx(0.05 * np.sqrt(2 / 4))
    assert figures["l2"]["worst"] == pytest.approx(0.05 * np.sqrt(2 / 10))
    assert all(np.isfinite(figures[metric]["worst"]) for metric in ("h1", "variation", "peak"))


def test_crowded_points_weigh_no_more_than_sparse_ones(scored):
    x = np.linspace(0, 1, 200) ** 3
    figures = scored(fo.Grid(x=fo.Axis.at(x)), 1 + SIZES * x, 1)
    assert figures["l2"]["worst"] == pytest.approx(0.1 / np.sqrt(3), rel=1e-3)


def test_a_vectors_components_count_together(scored):
    truth = np.broadcast_to([3.0, 4.0], (10, 11, 2))
    assert scored(LINE, truth + SIZES[..., None] * [1, 0], truth)["l2"]["worst"] == pytest.approx(0.1 / 5)


@pytest.mark.parametrize("zero", [slice(1), slice(None)])
def test_no_figure_depends_on_the_batch_and_zero_targets_give_no_nan(answering, monkeypatch, zero):
    a, u = np.random.default_rng(0).standard_normal((2, 10, 11))
    surrogate = answering(fo.Dataset(LINE, {"a": a}, {"u": u.copy()}))
    u[zero], found = 0, []
    for batch in (1, 3, 10):
        monkeypatch.setattr(arguments, "POINTS", 11 * batch)
        figures = fo.evaluate(surrogate, fo.Dataset(LINE, {"a": a}, {"u": u})).figures
        assert "null" not in json.dumps(figures, allow_nan=False)
        field = figures["fields"]["u"]
        tables = [field[key] for key in ("l2", "variation", "h1", "peak", "boundary")] + [*field["baselines"].values()]
        found.append([value for each in tables for value in each.values()] + field["spectrum"]["error"])
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-5)


@pytest.mark.parametrize("stepping", [fo.Stepping(), fo.Stepping(history=2, ahead=2)])
def test_an_all_zero_forecast_scores_exactly_one(answering, stepping):
    decay = 0.5 ** np.arange(7)[:, None]
    data = fo.Trajectories(RING, {"u": SIZES[..., None] * decay * wave(1)})
    evaluation = fo.evaluate(answering(data, lambda batch: {"u": 0 * batch.inputs["u"]}, stepping=stepping), data)
    by_time, steps = evaluation.figures["fields"]["u"]["by_time"], np.arange(1, 8 - stepping.history)
    assert evaluation.error == 1
    assert by_time["step"] == steps.tolist()
    np.testing.assert_allclose(by_time["baselines"]["persistence"], 2.0**steps - 1)


def test_a_rollout_feeds_on_its_own_frames_and_one_that_blows_up_says_so(answering):
    data = fo.Trajectories(LINE, {"u": np.ones((4, 5, 11))})
    growing = fo.evaluate(answering(data, lambda batch: {"u": 1.1 * batch.inputs["u"]}), data)
    np.testing.assert_allclose(growing.figures["fields"]["u"]["by_time"]["l2"], 1.1 ** np.arange(1, 5) - 1)
    exploding = fo.evaluate(answering(data, lambda batch: {"u": 1e200 * batch.inputs["u"]}), data)
    assert "blew up" in str(exploding)
    assert exploding.figures["error"] is None


@pytest.mark.parametrize("framed", [True, False])
def test_the_error_against_time(answering, framed):
    times = np.linspace(0.1, 1, 4 if framed else 100)
    data = fo.Dataset(LINE, {"a": np.ones((100, 11))}, {"u": np.ones((100, *[4] * framed, 11))}, times)
    surrogate = answering(data, lambda batch: {"u": batch.inputs["a"] * (1 + batch.spread(batch.time))})
    by_time = fo.evaluate(surrogate, data).figures["fields"]["u"]["by_time"]
    assert len(by_time["time"]) == (4 if framed else 10)
    np.testing.assert_allclose(by_time["l2"], by_time["time"])


def test_the_baselines_are_the_mean_and_the_linear_part(scored):
    a = np.random.default_rng(0).standard_normal((200, 2)) @ [wave(1), wave(2)]
    baselines = scored(RING, a, 2 * a)["baselines"]
    assert baselines["mean"]["median"] == pytest.approx(1, abs=0.05)
    assert baselines["linear"]["worst"] < 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_a_spectrum_sums_to_the_mean_square(seed):
    rng = np.random.default_rng(seed)
    axes = [
        fo.Axis(int(rng.integers(3, 12)), boundary=str(rng.choice(["periodic", "free"]))) for _ in range(1 + seed % 3)
    ]
    grid = fo.Grid(**dict(zip("xyz", axes, strict=False)))
    values = rng.standard_normal((1, *grid.shape, 2))
    assert energies(values, grid).sum() == pytest.approx(2 * np.mean(values**2))


def test_data_without_the_answers_is_refused(answering):
    a = np.ones((4, 11))
    surrogate = answering(fo.Dataset(LINE, {"a": a}, {"u": a}))
    with pytest.raises(fo.InputError, match="lacks the output 'u'; it has: v"):
        fo.evaluate(surrogate, fo.Dataset(LINE, {"a": a}, {"v": a}))
    with pytest.raises(fo.InputError, match="own domain"):
        fo.evaluate(surrogate, fo.Dataset(fo.Grid(x=fo.Axis(11, 0, 2)), {"a": a}, {"u": a}))
