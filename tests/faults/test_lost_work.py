"""Full disks, refused data and killed processes."""

import errno
import os
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import fourierop as fo

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits on files")
TRAIN = "train runs.npz --input a --output u TINY --out m"


@pytest.fixture
def runs(command, smooth_fields):
    a = smooth_fields(fo.Grid(x=fo.Axis(16)), 24)
    np.savez("runs.npz", a=a, u=np.tanh(a))


@pytest.mark.parametrize("bands", ["", "--uncertainty --interval 0.8 --method ensemble"])
def test_overwrite_keeps_the_checkpoint_until_there_is_something_better(command, runs, bands):
    Path("m.checkpoint").write_text("hours of work")
    assert "at most" in command(f"{TRAIN} {bands} --overwrite --modes 99", status=1)  # only `fit` can tell
    assert Path("m.checkpoint").read_text() == "hours of work"
    command(f"{TRAIN} {bands} --overwrite")
    assert sorted(os.listdir()) == ["m", "runs.npz"]


def fill_disk_for(name, monkeypatch):
    replace = Path.replace

    def failing(scratch, target):
        if Path(target).name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(scratch, target)

    Path("spare").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "spare")
    monkeypatch.setattr(Path, "replace", failing)


def test_a_model_that_cannot_be_written_is_not_lost(command, runs, monkeypatch):
    with monkeypatch.context() as patch:
        fill_disk_for("m", patch)
        said = command(TRAIN, status=1)
    [spare] = Path("spare").glob("*-m")
    assert all(part in said for part in ("No space left", "m.checkpoint is kept", "--resume", str(spare)))
    command(f"{TRAIN} --resume")
    inputs = {"a": np.load("runs.npz")["a"]}
    np.testing.assert_array_equal(*(fo.load(path).predict(inputs, check=False)["u"] for path in ("m", spare)))


def test_another_runs_checkpoint_is_not_offered_as_this_ones(command, runs, monkeypatch):
    a = np.load("runs.npz")["a"]
    np.savez("runs.npz", a=a, u=2 * a)  # needs no network, and so gets no checkpoint
    Path("m.checkpoint").write_text("another run")
    fill_disk_for("m", monkeypatch)
    assert "--resume" not in command("train runs.npz --input a --output u --out m --overwrite", status=1)
    [spare] = Path("spare").glob("*-m")
    np.testing.assert_allclose(fo.load(spare).predict({"a": a}, check=False)["u"], 2 * a, atol=1e-2)


FULL_DISK = """
import os, resource, numpy as np, fourierop as fo
from fourierop.io.writing import write_arrays
a = np.ones((40, 64))
data = fo.Dataset(fo.Grid(x=fo.Axis(64)), {"a": a}, {"u": a})
for name in ("out.h5", "out.npz"):
    for write in (lambda: fo.write(data, name), lambda: write_arrays(name, {"u": a})):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        write()
        whole = open(name, "rb").read()
        for room in (0, 500, 3000, len(whole) // 2, len(whole) - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, 1 << 20))
            try:
                write()
            except fo.InputError as error:
                print(error)
            assert open(name, "rb").read() == whole
"""


@posix
def test_a_failed_write_gives_a_message_and_keeps_the_earlier_file(tmp_path):
    """In a process of its own, since HDF5 crashes only as that ends. Results and data share this writer."""
    done = subprocess.run([sys.executable, "-B", "-c", FULL_DISK], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Cannot write out.") == 20
    assert sorted(os.listdir(tmp_path)) == ["out.h5", "out.npz"]


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_solver_and_its_children_end_with_the_process_that_started_them(tmp_path, name):
    os.mkfifo(tmp_path / "alive")  # reads as ended once no process has it open
    (tmp_path / "solve.sh").write_text("exec > alive; sleep 30 & sleep 0.2; echo started; wait")
    program = "import fourierop as fo; fo.Command('sh solve.sh {input} {output}')({'k': 1.0})"
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with open(alive, "rb", 0), subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=environment) as user:
        assert select.select([alive], [], [], 60)[0]
        assert os.read(alive, 99) == b"started\n"
        user.send_signal(getattr(signal, name))
        assert select.select([alive], [], [], 10)[0]
        assert os.read(alive, 99) == b""


@posix
def test_a_command_takes_parameters_of_any_name():
    case = {"file": np.float64(2), "allow_pickle": 3.0, "a": np.arange(6.0).reshape(2, 3).T}
    found = fo.Command("cp {input} {output}")(case)
    assert found.keys() == case.keys()
    for name, values in case.items():
        np.testing.assert_array_equal(found[name], values, strict=True)
