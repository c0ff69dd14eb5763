"""The error that `fit` reports is that of the user's next question."""

import numpy as np
import pytest

import fourierop as fo
from fourierop.training.kinship import Kinship

RING = fo.Grid(x=fo.Axis(32, boundary="periodic"))
K = 2 * np.pi * np.arange(17)
SMALL = fo.Recipe(width=8, depth=2, modes=8)


def burgers(u, dt, steps, viscosity=0.03):
    frames, v, decay = [u], np.fft.rfft(u), np.exp(-viscosity * K**2 * dt)
    for _ in range(steps):
        v = decay * (v - 0.5j * K * dt * np.fft.rfft(np.fft.irfft(v) ** 2))
        frames.append(np.fft.irfft(v))
    return np.stack(frames, 1)


@pytest.fixture
def starts(smooth_fields):
    return lambda count, seed=0: 0.5 * smooth_fields(RING, count, seed, waves=7).astype(float)


def drifting(starts, count, length):
    """Runs that never decay or repeat."""
    waves = np.fft.rfft(starts(count))[:, None] * np.exp(1j * np.outer(0.05 * np.arange(length), np.sqrt(K)))
    return np.fft.irfft(waves)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_copies_and_near_copies_are_one_run(starts, noise):
    rng, owners = np.random.default_rng(0), np.random.default_rng(1).permutation(np.arange(60) // 3)
    a = starts(20)[owners] * (1 + noise * rng.normal(size=(60, 32)))
    for data in (fo.Dataset(RING, {"a": a}, {"u": a**2}), fo.Trajectories(RING, {"u": burgers(a, 0.005, 3)})):
        groups = Kinship(data).groups
        np.testing.assert_array_equal(groups[:, None] == groups, owners[:, None] == owners)


def test_independent_runs_stay_apart_though_all_start_from_rest(starts):
    assert Kinship(fo.Dataset(RING, {"a": starts(50)}, {"u": starts(50, 1)})).groups.max() == 49
    u = starts(30)[:, None] * np.arange(6)[:, None]
    assert Kinship(fo.Trajectories(RING, {"u": u}, inputs={"load": u[:, 1]})).groups.max() == 29


def test_a_shape_that_is_solved_at_several_parameters_is_one_run(starts):
    a, speed = np.repeat(starts(12), 4, axis=0), np.tile([1.0, 2.0, 3.0, 4.0], 12)
    data = fo.Dataset(RING, {"a": a}, {"u": a * speed[:, None]}, params={"speed": speed})
    np.testing.assert_array_equal(Kinship(data).groups, np.arange(48) // 4)


def test_overlapping_windows_and_pairs_of_frames_belong_to_their_run(starts):
    u = drifting(starts, 5, 40)
    windows = np.stack([u[:, first : first + 10] for first in range(0, 30, 3)], axis=1).reshape(50, 10, 32)
    np.testing.assert_array_equal(Kinship(fo.Trajectories(RING, {"u": windows})).groups, np.arange(50) // 10)
    pairs = fo.Dataset(RING, {"now": u[:, :-4].reshape(-1, 32)}, {"later": u[:, 4:].reshape(-1, 32)})
    np.testing.assert_array_equal(Kinship(pairs).groups, np.arange(180) // 36)
    timed = fo.Dataset(RING, {"start": windows[:, 0]}, {"u": windows}, np.arange(10))
    np.testing.assert_array_equal(Kinship(timed).groups, np.arange(50) // 10)


def test_copies_do_not_flatter_the_error(starts):
    a, b = starts(12), starts(60, 1)
    u, v = (burgers(each, 0.005, 60)[:, -1] for each in (a, b))
    data = fo.Dataset(RING, {"a": np.tile(a, (3, 1))}, {"u": np.tile(u, (3, 1))})
    model = fo.fit(data, steps=150, recipe=SMALL, progress=False)
    error = fo.evaluate(model, fo.Dataset(RING, {"a": b}, {"u": v})).error
    low, high = model.summary["validation_range"]
    assert low < error < high
    assert model.summary["plan"]["validation"]["choice"] == "3 of 12 runs"


def test_steps_that_are_nearly_linear_do_not_pass_for_exact(starts):
    u = burgers(starts(10), 5e-5, 300)
    model = fo.fit(fo.Trajectories(RING, {"u": u[:6]}), seconds=0.5, recipe=SMALL, progress=False)
    assert model.operator.network is not None
    assert model.summary["validation_steps"] == 300
    error = fo.evaluate(model, fo.Trajectories(RING, {"u": u[6:]})).error
    assert error < 4 * model.summary["validation_error"]


def test_a_lone_run_is_judged_on_its_tail(starts):
    u = burgers(starts(1), 0.004, 50)
    u[:, 41:] += 0.02 * np.arange(1, 11)[:, None]  # nothing before the tail foretells this
    model = fo.fit(
        fo.Trajectories(RING, {"u": u}), steps=20, recipe=SMALL, stepping=fo.Stepping(unroll=4), progress=False
    )
    tail = fo.evaluate(model, fo.Trajectories(RING, {"u": u[:, 40:]})).error
    assert model.summary["validation_error"] == pytest.approx(tail, rel=0.2)
    with pytest.warns(fo.ExtrapolationWarning, match="judged on rollouts of 10 steps"):
        model.rollout({"u": u[:, 0]}, 50)


@pytest.mark.parametrize("seed", range(4))
def test_zero_runs_prove_nothing(starts, seed):
    a = starts(6) * np.array([1, 0, 1, 0, 1, 1])[:, None]
    data = fo.Dataset(RING, {"a": a}, {"u": burgers(a, 0.005, 60)[:, -1]})
    model = fo.fit(data, seconds=0.2, seed=seed, recipe=SMALL, progress=False)
    assert model.operator.network is not None
    assert model.summary["validation_error"] > 0.01


def test_a_short_run_is_no_worse_than_the_linear_part_that_it_left_out(starts, tmp_path):
    a, b = starts(60), starts(40, 1)
    data, test = (fo.Dataset(RING, {"a": each}, {"u": burgers(each, 0.005, 30)[:, -1]}) for each in (a, b))
    fo.fit(data, steps=2, recipe=SMALL, progress=False).save(tmp_path / "model")
    model = fo.load(tmp_path / "model")
    assert not model.summary["plan"]["linear part"]["choice"]
    assert model.summary["plan"]["fallback"]["choice"] == "the linear baseline"
    figures = fo.evaluate(model, test).figures
    assert figures["error"] == pytest.approx(figures["fields"]["u"]["baselines"]["linear"]["mean"], rel=1e-4)


def test_resuming_refuses_a_change_in_any_one_run(starts, tmp_path):
    a = starts(40)
    options = {"steps": 2, "recipe": SMALL, "checkpoint": tmp_path / "run", "resume": True, "progress": False}
    fo.fit(fo.Dataset(RING, {"a": a}, {"u": a**2}), **options)
    for run in (0, 17, 39):
        u = a**2
        u[run, 5] += 1e-3
        with pytest.raises(fo.InputError, match="another data"):
            fo.fit(fo.Dataset(RING, {"a": a}, {"u": u}), **options)
