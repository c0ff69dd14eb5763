"""The commands on runs with a load that changes in time, a wall profile and scalar results."""

import numpy as np
import pytest

import fourierop as fo

X = np.linspace(0, 1, 8)


def heated(samples, frames):
    power = np.random.default_rng(frames).random((samples, frames))
    heat = np.cumsum(power, 1) - power
    return {
        "T": np.tanh(heat[..., None] * X),
        "power": power,
        "peak": np.tanh(heat),
        "t": np.arange(frames) / 2,
        "x": X,
    }


def test_rollout_follows_the_files_schedule(run):
    np.savez("runs", **heated(12, 6))
    np.savez("long", **(long := heated(3, 13)))
    np.savez("start", **long | {"T": long["T"][:, 0]})
    np.savez("untimed", T=long["T"][:, 0], power=long["power"])
    np.savez("slow", **long | {"T": long["T"][:, 0], "t": 2 * long["t"]})
    run("train runs.npz --trajectory T --param power --output peak --no-implicit TINY --out m")
    run("evaluate m long.npz")
    model, start = fo.load("m"), {"T": long["T"][:, 0]}
    expected = model.rollout(start, 12, {"power": long["power"]}, check=False)
    for name in ("long", "start", "untimed"):
        assert "peak (3, 12) as (sample, time)" in run(f"rollout m {name}.npz --steps 12 --out {name}-out.npz").out
        np.testing.assert_allclose(np.load(f"{name}-out.npz")["T"], expected["T"], atol=1e-6)
        assert "Extend it" in run(f"rollout m {name}.npz --steps 14 --out o.npz", status=1).err
    assert "1 apart" in run("rollout m slow.npz --steps 2 --out o.npz", status=1).err
    assert "as (sample, time, point)" in run("rollout m start.npz --steps 15 --param power=.5 --at 1 --out o.npz").out
    held = model.rollout(start, 15, {"power": 0.5}, check=False)["T"]
    np.testing.assert_allclose(np.load("o.npz")["T"][..., 0], held[..., -1], atol=1e-5)


def test_predict_gives_a_causal_model_every_frame_of_a_longer_schedule(run):
    np.savez("runs", **heated(12, 6))
    np.savez("long", **(long := heated(3, 13)))
    np.savez("alone", power=long["power"])
    run("train runs.npz --param power --output T --output peak --no-clock TINY --out m")
    run("evaluate m long.npz")
    expected = fo.load("m").predict(params={"power": long["power"]}, check=False)
    for name in ("long", "alone"):
        assert "T (3, 13, 8) as (sample, time, x)" in run(f"predict m {name}.npz --out o.npz --overwrite").out
        np.testing.assert_allclose(np.load("o.npz")["peak"], expected["peak"], atol=1e-6)
        np.testing.assert_allclose(np.load("o.npz")["t"], long["t"])


@pytest.fixture
def walled(run):
    flux = np.random.default_rng(0).random((12, 3)) @ np.cos(np.outer(range(3), X))
    field = np.tanh(flux[..., None] * X)
    np.savez("runs", flux=flux, T=field, edge=field[:, -1], peak=field.max((1, 2)), x=X, y=X)
    roles = "--input flux --output T --output peak --output edge --axes flux=sample,x"
    run(f"train runs.npz {roles} --face flux=y:start --face edge=x:stop TINY --out m")
    return flux


def test_results_name_their_own_axes(run, walled):
    np.savez("new", flux=walled[:3])
    said = run("predict m new.npz --out o.npz").out
    assert "T (3, 8, 8) as (sample, x, y); peak (3,) as (sample); edge (3, 8) as (sample, y)" in said
    np.testing.assert_allclose(np.load("o.npz")["T"], fo.load("m").predict({"flux": walled[:3]})["T"], atol=1e-6)
    run("evaluate m runs.npz")


def test_train_goes_on_from_a_model_without_the_reading_flags(run, walled):
    run("train runs.npz --from m --steps 2 --out new")
    assert fo.load("new").schema == fo.load("m").schema
    assert "inputs" in run("train runs.npz --from m --steps 2 --out m --overwrite", status=1).err
