import json
import os
import shlex
import signal
import subprocess
import sys
from dataclasses import fields
from inspect import signature
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch
import xarray

import fourierop as fo
from fourierop.cli.train import MODELS, train
from fourierop.models import NETWORKS
from fourierop.training import budget, trainer

HEAT = "train heat.npz --input a --output u --param hot"
LONGER = f"{HEAT} --steps 30 --width 8 --depth 1 --modes 4"


def same_weights(*paths):
    first, second = (fo.load(path).operator.state_dict() for path in paths)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def at_step(monkeypatch, step, action):
    progress = budget.Budget.progress

    def watched(self, now, *rest):
        if now == step:
            action()
        return progress(self, now, *rest)

    monkeypatch.setattr(budget.Budget, "progress", watched)


def test_the_same_data_in_each_format_gives_the_same_model(run):
    arrays = dict(np.load("heat.npz"))
    scipy.io.savemat("heat.mat", arrays)
    torch.save({name: torch.tensor(values) for name, values in arrays.items()}, "heat.pt")
    with h5py.File("heat.h5", "w") as file:
        file.update(arrays)
    with h5py.File("heat73.mat", "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(values).T).attrs["MATLAB_class"] = np.bytes_("double")
    with open("heat73.mat", "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    named = {name: (("x", "sample"), arrays[name].T) for name in "au"} | {"hot": ("sample", arrays["hot"])}
    xarray.Dataset(named, {"x": arrays["x"]}).to_netcdf("heat.nc", engine="h5netcdf")
    columns = np.broadcast_arrays(np.arange(24)[:, None], arrays["x"], arrays["hot"][:, None], arrays["a"], arrays["u"])
    np.savetxt("heat.csv", np.stack(columns, -1).reshape(-1, 5), delimiter=",", header="sample,x,hot,a,u", comments="")
    for name, values in arrays.items():
        np.save(name, values)

    for files in ("heat.mat", "heat73.mat", "heat.pt", "heat.h5", "heat.nc", "heat.csv", "a.npy u.npy x.npy hot.npy"):
        run(f"train {files} --input a --output u --boundary dirichlet --wall u:x=300,hot TINY --out m --overwrite")
        assert same_weights("m", "heat.model"), files


def test_the_command_trains_what_the_library_would(run):
    data = fo.read("heat.npz", inputs="a", outputs="u", params="hot")
    recipe = fo.Recipe(width=8, depth=1, modes=4, schedule=2, normalise=False, linear=False)
    fo.fit(data, steps=6, seed=3, recipe=recipe, envelope="1 + x", progress=False).save("python")
    result = run(f"{HEAT} TINY --seed 3 --schedule 2 --no-normalise --no-linear --envelope 1+x --out m --json")
    assert same_weights("m", "python")
    assert json.loads(result.out)["validation_error"] == fo.load("python").summary["validation_error"]
    assert not Path("m.checkpoint").exists()


def test_every_setting_and_model_can_be_named():
    assert {field.name for kind in (fo.Recipe, fo.Stepping) for field in fields(kind)} <= set(
        signature(train).parameters
    )
    assert all(kind in MODELS for kind in NETWORKS)


@pytest.mark.parametrize("problem", ["burgers", "burgers --set trajectory=true --set frames=3", "darcy", "advection"])
def test_a_generated_file_needs_no_flags(run, problem):
    run(f"generate {problem} --samples 8 --points 16 --out data.npz")
    run("train data.npz TINY --out m")
    assert fo.load("m").grid == fo.read("data.npz").grid
    assert np.isfinite(json.loads(run("evaluate m data.npz --json").out)["error"])


def test_the_command_that_inspect_prints_runs(run):
    words = shlex.split(run("inspect heat.npz --input a --output u --param hot").out.splitlines()[-1])
    run(f"{shlex.join(words[1:])} TINY")
    model = fo.load("model.safetensors")
    assert model.grid["x"].boundary == "dirichlet"
    u = model.predict({"a": np.zeros((1, 17))}, params={"hot": 301.5}, check=False)["u"]
    np.testing.assert_allclose(u[0, [0, -1]], [300, 301.5], rtol=1e-7)


def test_what_masked_cells_hold_changes_nothing(run):
    arrays, figures = run.heat(24, 0), []
    keep = np.abs(arrays["x"] - 1) > 0.2
    for name, filler in (("nan", np.nan), ("huge", 1e9)):
        np.savez(name, **arrays | {field: np.where(keep, arrays[field], filler) for field in "au"}, fluid=keep)
        run(f"train {name}.npz --input a --output u --param hot --mask fluid TINY --out {name}.model")
        figures.append(json.loads(run(f"evaluate {name}.model {name}.npz --json").out))
    assert same_weights("nan.model", "huge.model")
    assert figures[0] == figures[1]
    run("predict nan.model heat.npz --out u.npz")  # the model remembers a mask that all samples shared
    assert np.isfinite(np.load("u.npz")["u"][:, keep]).all()


def test_ctrl_c_leaves_a_model_and_resuming_ends_as_an_unbroken_run(run, monkeypatch):
    run(f"{LONGER} --out whole")
    with monkeypatch.context() as patch:
        at_step(patch, 15, lambda: signal.raise_signal(signal.SIGINT))
        assert "--resume" in run(f"{LONGER} --out m", status=130).out
    assert fo.load("m").summary["steps"] == 16  # the step under way ends whole
    run("predict m heat.npz --out u.npz")
    assert "unfinished run" in run(f"{LONGER} --out m", status=1).err
    assert "another seed" in run(f"{LONGER} --out m --resume --seed 1", status=1).err
    run(f"{LONGER} --out m --resume")
    assert same_weights("m", "whole")
    assert not Path("m.checkpoint").exists()
    assert "--overwrite" in run(f"{LONGER} --out m --resume", status=1).err


def test_resuming_after_a_kill_ends_as_an_unbroken_run(run, monkeypatch):
    run(f"{LONGER} --out whole")
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "FIRST_CHECKPOINT", 0)
        at_step(patch, 11, lambda: sys.exit(137))
        run(f"{LONGER} --out m", status=137)
    assert not Path("m").exists()
    run("evaluate m.checkpoint heat.npz")
    run(f"{LONGER} --out m --resume")
    assert same_weights("m", "whole")


def test_a_file_that_appears_during_training_is_kept(run, monkeypatch):
    at_step(monkeypatch, 3, lambda: Path("m.model").write_text("another job's"))
    assert "Wrote m-2.model" in run(f"{HEAT} TINY --out m.model").out
    assert Path("m.model").read_text() == "another job's"
    assert fo.load("m-2.model").summary["steps"] == 6


def test_under_torchrun_one_process_speaks_and_writes(run):
    line = f"{HEAT} --steps 6 --width 8 --depth 1 --modes 4 --optimiser adam --no-gaussian-process --json --out"
    launcher = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    words = [sys.executable, *f"{launcher} --local-addr 127.0.0.1 -m fourierop {line} two".split()]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Wrote two.") == 1
    assert [path.name for path in Path().glob("*two*")] == ["two"]
    alone = json.loads(run(f"{line} one").out)
    assert json.loads(done.stdout)["validation_error"] == pytest.approx(alone["validation_error"], rel=1e-4)
