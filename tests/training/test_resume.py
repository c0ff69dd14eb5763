import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.training.trainer import Trainer

KILLED = """
from signal import SIGKILL, raise_signal
import numpy as np
import fourierop as fo
from fourierop.training import trainer

data, step = fo.read("data.npz"), trainer.Trainer._step
np.save("predicted.npy", fo.load("whole").predict(data.inputs, params=data.params)["u"])
trainer.FIRST_CHECKPOINT = 0
trainer.Trainer._step = lambda self, *a: raise_signal(SIGKILL) if self.state.step == 13 else step(self, *a)
fo.fit(data, steps=30, recipe=fo.Recipe(width=8, depth=2, modes=3), checkpoint="checkpoint", device="cpu")
"""


def interrupt_at(monkeypatch, when, times=1):
    step = Trainer._step

    def interrupted(self, *given):
        for _ in range(times * (self.state.step + 1 == when)):
            signal.raise_signal(signal.SIGINT)
        step(self, *given)

    monkeypatch.setattr(Trainer, "_step", interrupted)


def curve(model):
    return [(point["step"], point["loss"], point["validation"]) for point in model.summary["curve"]]


@pytest.mark.parametrize("when", [1, 23])
@pytest.mark.parametrize("stepper", [False, True])
def test_ctrl_c_leaves_a_model_and_resuming_equals_one_run(
    tiny_fit, data, weights, tmp_path, monkeypatch, when, stepper
):
    options = {"steps": 30, "validation": 0.5}  # enough runs that the reported error is theirs alone
    if stepper:
        frames = np.stack([np.tanh(np.roll(data.inputs["a"], n, 1) * n) for n in range(1, 5)], axis=1)
        data = fo.Trajectories(data.grid, {"u": frames}, symmetries=["negate u", "shift x"])
        options["stepping"] = fo.Stepping(unroll=2, noise=0.01)
    whole = tiny_fit(data, **options)
    interrupt_at(monkeypatch, when)
    part = tiny_fit(data, checkpoint=tmp_path / "checkpoint", **options)
    assert (part.summary["interrupted"], part.summary["steps"]) == (True, when)
    assert part.summary["validation_error"] <= whole.summary["curve"][0]["validation"]
    assert fo.load(tmp_path / "checkpoint").summary["interrupted"]
    for _ in range(2):  # a finished run resumes to itself
        resumed = tiny_fit(data, checkpoint=tmp_path / "checkpoint", resume=True, **options)
        assert torch.equal(weights(resumed), weights(whole))
        assert curve(resumed) == curve(whole)
        assert not resumed.summary["interrupted"]


def test_a_second_ctrl_c_stops_at_once(tiny_fit, data, monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    interrupt_at(monkeypatch, 2, times=2)
    with pytest.raises(KeyboardInterrupt):
        tiny_fit(data)
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_fresh_process_predicts_the_same_and_its_killed_run_resumes(tiny_fit, data, weights, tmp_path, monkeypatch):
    whole = tiny_fit(data, steps=30)
    whole.save(tmp_path / "whole")
    fo.write(data, tmp_path / "data.npz")
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, timeout=120).returncode == -signal.SIGKILL
    with monkeypatch.context() as patch:
        patch.setattr("fourierop.kernels.runtime.worthwhile", lambda *_: False)  # as for a process's first prediction
        assert (np.load(tmp_path / "predicted.npy") == whole.predict(data.inputs, params=data.params)["u"]).all()
    assert fo.load(tmp_path / "checkpoint").summary["steps"] <= 13
    resumed = tiny_fit(data, steps=30, checkpoint=tmp_path / "checkpoint", resume=True)
    assert torch.equal(weights(resumed), weights(whole))


def test_a_checkpoint_serves_its_own_run_only(tiny_fit, data, tmp_path):
    path = tmp_path / "checkpoint"
    model = tiny_fit(data, checkpoint=path, resume=True)
    before = path.read_bytes()
    other = fo.Dataset(data.grid, data.inputs, data.outputs, params={"gain": data.params["gain"] + 1})
    for given, options, message in [
        (data, {"resume": False}, "exists"),
        (data, {"seed": 1}, "another seed"),
        (data, {"steps": 4}, "another budget"),
        (data, {"width": 4}, "another recipe"),
        (other, {}, "another data"),
    ]:
        with pytest.raises(fo.InputError, match=message):
            tiny_fit(given, **{"checkpoint": path, "resume": True} | options)
    assert path.read_bytes() == before
    model.save(path)
    with pytest.raises(fo.InputError, match="finished model"):
        tiny_fit(data, checkpoint=path, resume=True)
