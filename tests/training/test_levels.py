"""Questions between the levels of a time or a parameter, on a finer grid, and outside the span of few runs."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest

import fourierop as fo

RING = fo.Grid(x=fo.Axis(32, boundary="periodic"))
K = 2 * np.pi * np.arange(17)
QUICK = {"seconds": 0.3, "progress": False}
SMALL = fo.Recipe(width=12, depth=2)


def starts(count, seed=0, waves=4):
    rng, k = np.random.default_rng(seed), np.arange(1, waves + 1)
    amplitudes = (rng.normal(size=(count, waves)) + 1j * rng.normal(size=(count, waves))) / k
    return (amplitudes @ np.exp(2j * np.pi * np.outer(k, RING["x"].nodes))).real / 2


def heat(a, nu):
    return np.fft.irfft(np.fft.rfft(a) * np.exp(-np.outer(nu, K**2)))


def evolved(a, times, rates):
    return np.fft.irfft(np.fft.rfft(a)[:, None] * np.exp(-np.outer(times, rates)))


def error(guess, truth):
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth)


@contextmanager
def silence():
    with warnings.catch_warnings():
        warnings.simplefilter("error", fo.ExtrapolationWarning)
        yield


def sweep(levels, runs=48):
    a, nu = starts(runs), np.resize(levels, runs)
    return fo.Dataset(RING, {"a": a}, {"u": heat(a, nu)}, params={"nu": nu})


@pytest.mark.parametrize(
    ("rates", "frames"),
    [(0.5j * K, 21), (0.5j * K, 41), (0.5j * K, 101), (0.01 * K**2, 11), (0.01 * K**2 + 0.3j * K, 21)],
)
def test_the_linear_part_is_right_between_resolved_frames(rates, frames):
    a, b, t = starts(24), starts(5, 1), np.linspace(0, 1, frames)
    model = fo.fit(fo.Dataset(RING, {"a": a}, {"u": evolved(a, t, rates)}, time=t), **QUICK)
    for time in (t[1] / 4, t[1] / 2, 0.5 + t[1] / 2, 1 - t[1] / 2):
        with silence():
            assert error(model.predict({"a": b}, time)["u"], evolved(b, [time], rates)[:, 0]) < 1e-4


def test_a_network_is_right_between_its_first_frames():
    def solved(a, times):
        return np.tanh(1.5 * evolved(a, times, 0.3j * K + 0.004 * K**2))

    a, b, t = starts(48), starts(10, 1), np.linspace(0, 1, 21)
    data = fo.Dataset(RING, {"a": a}, {"u": solved(a, t)}, time=t)
    model = fo.fit(data, steps=300, recipe=SMALL, progress=False)
    first, on_frames = (
        error(model.predict({"a": b}, [times], check=False)["u"], solved(b, times)) for times in (t[1:3] / 5, t)
    )
    assert on_frames < model.summary["linear_error"] / 5
    assert first < 2.5 * on_frames


def test_between_three_levels_it_warns_and_the_bands_widen(tmp_path):
    fo.fit_with_uncertainty(sweep([0.001, 0.01, 0.1], 90), **QUICK).save(tmp_path / "model")
    model, b = fo.load(tmp_path / "model"), starts(20, 1)
    assert model.summary["plan"]["between the levels of nu"]["choice"] == "unsure"
    for nu in (0.003, 0.02, 0.05):
        with pytest.warns(fo.ExtrapolationWarning, match=f"'nu' is {nu} in sample 0, between the levels"):
            found = model.predict({"a": b}, params={"nu": nu}, interval=0.9)
        truth = heat(b, [nu])
        assert ((found["u_lower"] <= truth) & (truth <= found["u_upper"])).mean() > 0.9
    for nu in (0.001, 0.01, np.float32(0.01), 0.01 * (1 + 1e-5), 0.1):
        with silence():
            found = model.predict({"a": b}, params={"nu": nu}, interval=0.9)
        assert error(found["u"], heat(b, [nu])) < 1e-3
        assert (found["u_upper"] - found["u_lower"]).max() < 1e-3


@pytest.mark.parametrize("spacing", [np.linspace, np.geomspace])
@pytest.mark.parametrize("count", [2, 5, 12])
def test_between_levels_it_is_right_or_warns(spacing, count):
    levels, b = spacing(0.001, 0.1, count), starts(10, 1)
    model = fo.fit(sweep(levels), **QUICK)
    for nu in (levels[1:] + levels[:-1]) / 2:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            missed = error(model.predict({"a": b}, params={"nu": nu})["u"], heat(b, [nu]))
        assert said or missed < max(1e-3, 3 * model.summary["validation_error"])


@pytest.mark.parametrize("levels", [np.linspace(0.002, 0.006, 8), np.random.default_rng(0).uniform(0.002, 0.006, 48)])
def test_enough_levels_are_bridged_in_silence(levels):
    model, b, nu = fo.fit(sweep(levels), **QUICK), starts(20, 1), np.linspace(0.0021, 0.0059, 20)
    with silence():
        assert error(model.predict({"a": b}, params={"nu": nu})["u"], heat(b, nu)) < 1e-4


def test_bands_hold_between_frames_that_raise_no_warning():
    a, b, t, rates = starts(40), starts(20, 1), np.linspace(0, 1, 21), 0.6j * K
    model = fo.fit_with_uncertainty(fo.Dataset(RING, {"a": a}, {"u": evolved(a, t, rates)}, time=t), **QUICK)
    with silence():
        found, truth = model.predict({"a": b}, t[1] / 2, interval=0.9), evolved(b, [t[1] / 2], rates)[:, 0]
    assert ((found["u_lower"] <= truth) & (truth <= found["u_upper"])).mean() > 0.8
    assert (found["u_upper"] - found["u_lower"]).max() < 0.01


def test_a_wide_gap_among_distinct_values_warns():
    a, speed = starts(60), np.append(np.linspace(0, 0.1, 30), np.linspace(0.9, 1, 30))
    u = np.fft.irfft(np.fft.rfft(a) * np.exp(-1j * np.outer(speed, K)))
    model = fo.fit(fo.Dataset(RING, {"a": a}, {"u": u}, params={"speed": speed}), **QUICK)
    with pytest.warns(fo.ExtrapolationWarning, match="between the levels"):
        model.predict({"a": a[:1]}, params={"speed": 0.5})
    with silence():
        model.predict({"a": a[:1]}, params={"speed": 0.05})


def test_a_network_warns_between_few_levels():
    a, gain = starts(30), np.resize([1.0, 2.0, 3.0], 30)
    data = fo.Dataset(RING, {"a": a}, {"u": np.sin(gain[:, None] * a) ** 2}, params={"gain": gain})
    model = fo.fit(data, steps=150, recipe=SMALL, progress=False)
    with pytest.warns(fo.ExtrapolationWarning, match="between the levels 1 and 2"):
        model.predict({"a": a[:1]}, params={"gain": 1.5})
    with silence():
        model.predict({"a": a[:3]}, params={"gain": gain[:3]})


@pytest.mark.parametrize("stepping", [fo.Stepping(), fo.Stepping(history=2, ahead=2), fo.Stepping(strides=2)])
def test_a_rollout_warns_between_few_levels(stepping):
    a, nu, t = starts(18), np.resize([0.001, 0.01, 0.03], 18), np.linspace(0, 1, 10)
    u = np.stack([heat(a, nu * time) for time in t], axis=1)
    model = fo.fit(fo.Trajectories(RING, {"u": u}, time=t, params={"nu": nu}), stepping=stepping, **QUICK)
    start = {"u": u[:1, :2] if stepping.history == 2 else u[:1, 0]}
    with pytest.warns(fo.ExtrapolationWarning, match="between the levels 0.001 and 0.01"):
        model.rollout(start, 4, {"nu": 0.004})
    with silence():
        model.rollout(start, 4, {"nu": 0.001})


def loaded(x, seed):
    """Loads that do not vanish at the ends, and the solutions of −u'' = f that do."""
    w, weights = np.array([[1], [3.3], [6], [9.1], [14]]), np.random.default_rng(seed).normal(size=(100, 5))
    u = np.cos(w * x + w) / w**2
    return weights @ np.cos(w * x + w), weights @ (u - u[:, :1] * (1 - x) - u[:, -1:] * x)


@pytest.mark.parametrize(
    "axis", [fo.Axis(33), fo.Axis(33, boundary="dirichlet"), fo.Axis.at(np.linspace(0, 1, 49) ** 1.2)]
)
def test_the_linear_part_holds_on_a_finer_grid(axis, tmp_path):
    fine = fo.Grid(x=fo.Axis(257, boundary=axis.boundary))
    (f, u), (g, v) = loaded(axis.nodes, 0), loaded(fine["x"].nodes, 1)
    fo.fit(fo.Dataset(fo.Grid(x=axis), {"f": f}, {"u": u}), **QUICK).save(tmp_path / "model")
    model = fo.load(tmp_path / "model")
    with silence():
        missed = error(model.predict({"f": g}, grid=fine)["u"], v)
    assert missed < max(2e-5, model.summary["validation_error"]) < 1e-3


@pytest.mark.parametrize("runs", [3, 5, 12])
def test_a_new_wavenumber_warns_with_few_runs(runs):
    alarms = 0
    for seed in range(4):
        a = starts(runs + 50, seed, waves=8)
        model = fo.fit(fo.Dataset(RING, {"a": a[:runs]}, {"u": a[:runs]}), steps=1, recipe=SMALL, progress=False)
        assert model.coverage.limit < 1
        wave = 0.5 * np.sin(20 * np.pi * RING["x"].nodes)
        for new in (wave, wave + a[0] / 2):
            with pytest.warns(fo.ExtrapolationWarning, match="unfamiliar shape"):
                model.predict({"a": new[None]})
        for fresh in a[runs:]:
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                model.predict({"a": fresh[None]})
            alarms += bool(said)
    assert alarms < 0.05 * 200
