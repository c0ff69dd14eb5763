"""predict, rollout, evaluate and export give what the library gives."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import fourierop as fo


def test_predict_writes_the_outputs_by_name_with_their_coordinates(run):
    new = run.heat(3, 1, points=33)
    np.savez("new.npz", a=new["a"], hot=new["hot"])
    assert "u (3, 33) as (sample, x)" in run("predict heat.model new.npz --out u.npz").out
    run("predict heat.model new.npz --out u.h5")
    expected = fo.load("heat.model").predict({"a": new["a"]}, params={"hot": new["hot"]}, check=False)["u"]
    with h5py.File("u.h5") as file:
        for written in (np.load("u.npz"), file):
            np.testing.assert_array_equal(written["u"], expected)
            np.testing.assert_allclose(written["x"], new["x"])
    np.testing.assert_allclose(expected[:, -1], new["hot"], rtol=1e-7)


def test_predict_on_other_points(run):
    Path("probes.csv").write_text("0.5\n1\n")
    for name, flag in (("own", ""), ("fine", "--points 33"), ("probes", "--at probes.csv --at 2")):
        run(f"predict heat.model heat.npz {flag} --out {name}.npz")
    own = np.load("own.npz")["u"]
    np.testing.assert_allclose(np.load("fine.npz")["u"][:, ::2], own, atol=1e-4)
    np.testing.assert_allclose(np.load("probes.npz")["u"], own[:, [4, 8, 16]], atol=1e-4)


def test_times_and_parameters_come_from_the_flags_before_the_file(run):
    run("predict heat.model heat.npz --param hot=301.25 --out u.npz")
    np.testing.assert_allclose(np.load("u.npz")["u"][:, -1], 301.25, rtol=1e-7)
    run("predict timed.model waves.npz --out all.npz")
    run("predict timed.model waves.npz --time 0.1,0.4 --out two.npz")
    np.testing.assert_array_equal(np.load("two.npz")["t"], [0.1, 0.4])
    np.testing.assert_allclose(np.load("two.npz")["u"], np.load("all.npz")["u"][:, [1, 4]], atol=1e-5)


def test_an_output_named_as_an_axis_displaces_nothing(run):
    a = np.random.default_rng(0).random((8, 9, 9))
    np.savez("pair.npz", x=a, y=a**2)
    run("train pair.npz --input x --output y --axes sample,x,y TINY --out m")
    run("predict m pair.npz --out y.npz")
    shapes = {name: values.shape for name, values in np.load("y.npz").items()}
    assert shapes == {"y": (8, 9, 9), "x-coordinate": (9,), "y-coordinate": (9,)}


@pytest.mark.parametrize(
    ("line", "notice"),
    [
        ("heat.model heat.npz", None),
        ("heat.model heat.npz --param hot=310", "'hot' is 310"),
        ("heat.model large.npz", "'a' is"),
        ("heat.model rough.npz", "unfamiliar shape"),
        ("timed.model waves.npz --time 0.9", "'time' is 0.9"),
    ],
)
def test_predict_says_what_training_did_not_cover(run, line, notice):
    arrays = run.heat(24, 0)
    np.savez("large.npz", **arrays | {"a": 10 * arrays["a"]})
    np.savez("rough.npz", **arrays | {"a": np.tile(np.sin(3.5 * np.pi * arrays["x"]), (24, 1))})
    said = run(f"predict {line} --out u.npz").err
    assert said == "" if notice is None else said.startswith("Warning: ") and notice in said


@pytest.mark.parametrize(("flag", "first"), [("", 0), ("--start 1", 1), ("--start -1", 4)])
def test_rollout_writes_the_new_frames_only(run, flag, first):
    run(f"rollout stepper.model waves.npz --steps 3 {flag} --out next.npz")
    given, written = np.load("waves.npz"), np.load("next.npz")
    expected = fo.load("stepper.model").rollout({name: given[name][:, first : first + 2] for name in "uv"}, 3)
    for name in "uv":
        np.testing.assert_array_equal(written[name], expected[name])
    np.testing.assert_allclose(written["t"], 0.1 * (first + np.arange(2, 5)))


def test_predict_takes_one_step_of_a_stepper(run):
    run("predict stepper.model waves.npz --out one.npz")
    run("rollout stepper.model waves.npz --steps 1 --out next.npz")
    np.testing.assert_array_equal(np.load("one.npz")["v"], np.load("next.npz")["v"][:, 0])


def test_evaluate_scores_what_predict_writes(run):
    np.savez("test.npz", **(arrays := run.heat(5, 1, points=33)))
    run("predict heat.model test.npz --out u.npz")
    errors = np.linalg.norm(np.load("u.npz")["u"] - arrays["u"], axis=1) / np.linalg.norm(arrays["u"], axis=1)
    figures = json.loads(run("evaluate heat.model test.npz --json --report r.html").out)
    assert figures["error"] == pytest.approx(errors.mean(), rel=1e-4)
    assert "heat.model on test.npz" in Path("r.html").read_text()
    text = run("evaluate heat.model test.npz").out
    assert f"{errors.mean():.3g}" in text
    assert "relative to the variation" in text.splitlines()[0].lower()


def test_evaluate_scores_what_rollout_writes(run):
    run("rollout stepper.model waves.npz --steps 3 --out next.npz")
    truth = np.load("waves.npz")["v"][:, 2:5]
    errors = np.linalg.norm(np.load("next.npz")["v"] - truth, axis=2) / np.linalg.norm(truth, axis=2)
    by_time = json.loads(run("evaluate stepper.model waves.npz --steps 3 --json").out)["fields"]["v"]["by_time"]
    assert by_time["step"] == [1, 2, 3]
    np.testing.assert_allclose(by_time["l2"], errors.mean(axis=0), rtol=1e-4)


def test_export_takes_and_gives_what_predict_does(run):
    onnxruntime = pytest.importorskip("onnxruntime")
    np.savez("fine.npz", **run.heat(3, 1, points=33))
    assert "Inputs: a (sample, 33), hot (sample)" in run("export heat.model --points 33 --out heat.onnx").out
    run("predict heat.model fine.npz --out u.npz")
    given = {name: np.load("fine.npz")[name].astype(np.float32) for name in ("a", "hot")}
    (u,) = onnxruntime.InferenceSession("heat.onnx").run(["u"], given)
    np.testing.assert_allclose(u, np.load("u.npz")["u"], atol=1e-4)


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fourierop", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "rich", "matplotlib"}
    assert all(command in done.stdout for command in ("inspect", "train", "evaluate", "predict", "rollout", "export"))
