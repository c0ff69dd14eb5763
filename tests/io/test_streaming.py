"""Fields that stay on disk."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fourierop as fo
from fourierop.io import views
from fourierop.io.formats import raw


@pytest.mark.parametrize("kind", ["hdf5", "gzip", "groups", "npy", "two files", "v7.3"])
def test_any_batch_equals_the_one_from_memory(kind, noise, hdf5, matlab73, monkeypatch):
    d = {"a": noise(7, 9, 8), "u": noise(7, 5, 9, 8, 2), "inside": noise(7, 9, 8) > -1}
    shared = {"x": np.linspace(1, 0, 9), "depth": noise(9, 8)}
    axes = "sample,time,x,y,channel"
    match kind:
        case "hdf5" | "gzip":
            hdf5("d.h5", d | shared, compression="gzip" if kind == "gzip" else None)
        case "groups":
            hdf5("d.h5", {f"{s}/{name}": d[name][s] for s in range(7) for name in d} | shared)
        case "npy":
            for name, values in (d | shared).items():
                np.save(name, values)
        case "two files":
            for number, rows in enumerate((slice(3), slice(3, None))):
                hdf5(f"{number}.h5", {name: values[rows] for name, values in d.items()} | shared)
        case "v7.3":
            matlab73("d.mat", {name: np.moveaxis(values, 0, -1) for name, values in d.items()} | shared)
            axes = "time,x,y,channel,sample"
    options = {"inputs": ["a", "depth", "u[0]"], "outputs": "u[1::2]", "mask": "inside", "axes": axes, "stride": 2}
    loaded = fo.read("*", **options)
    assert_array_equal(loaded.outputs["u[1::2]"], d["u"][:, 1::2, ::-2, ::2])
    monkeypatch.setattr(views, "STREAM_ABOVE", 0)
    lazy = fo.read("*", **options)
    assert all(isinstance(field, views.View) for field in (lazy.inputs["a"], lazy.outputs["u[1::2]"], lazy.mask))
    for examples in (np.arange(14), np.array([13, 2, 2, 7, 0, 8, 1]), np.array([5]), np.arange(0)):
        runs, frames = np.divmod(examples, lazy.frames)
        assert_array_equal(lazy.outputs["u[1::2]"][runs, frames], loaded.outputs["u[1::2]"][runs, frames])
        assert_array_equal(lazy.inputs["a"][runs], loaded.inputs["a"][runs])
        assert_array_equal(lazy.mask_of(runs), loaded.mask_of(runs))
    assert_array_equal(lazy.outputs["u[1::2]"][np.array([6, 0, 6])], loaded.outputs["u[1::2]"][[6, 0, 6]])


def test_layouts_that_scatter_a_sample_are_loaded(noise, hdf5, streamed):
    a, u = noise(5, 8), noise(8, 5)
    data = fo.read(hdf5("d.h5", {"a": a, "u": u}), inputs="a", outputs="u", axes=["sample,x", "u=x,sample"])
    assert (type(data.inputs["a"]), type(data.outputs["u"])) == (views.View, np.ndarray)


@pytest.mark.parametrize("buffer", [1, 500, 10**6])
def test_raw_reads_equal_slices(noise, monkeypatch, buffer):
    monkeypatch.setattr(raw, "_BUFFER", buffer)
    values, rng = noise(6, 1, 5, 4).astype(">f4"), np.random.default_rng(1)
    Path("d.bin").write_bytes(b"header" + values.tobytes())
    with raw.stored(Path("d.bin"), 6, values.shape, values.dtype).open() as array:
        for _ in range(100):
            ends = [sorted(rng.choice(n + 1, 2, replace=False)) if rng.random() < 0.6 else (0, n) for n in values.shape]
            index = tuple(slice(*each, rng.choice([1, 1, 2, 3])) for each in ends)
            assert_array_equal(array[index], values[index], strict=True)


def test_a_file_that_is_cut_short_during_training_is_reported(noise, streamed):
    np.save("u.npy", noise(5, 4, 8))
    data = fo.read("u.npy", trajectory="u", axes="sample,time,x")
    Path("u.npy").write_bytes(Path("u.npy").read_bytes()[:500])
    with pytest.raises(fo.InputError, match="cut short"):
        data.outputs["u"][np.array([4]), np.array([3])]


PEAK = """
import re, sys, numpy as np, fourierop as fo
data = fo.read(sys.argv[1], inputs="u[0]", outputs="u[1:]", axes="sample,time,x,y", stride=2)
for examples in np.random.default_rng(0).integers(data.examples, size=(100, 32)):
    runs, frames = np.divmod(examples, data.frames)
    data.inputs["u[0]"][runs], data.outputs["u[1:]"][runs, frames]
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("path", ["u.npy", "u.h5"])
def test_memory_stays_far_below_the_size_of_the_file(path):
    shape = (1100, 16, 128, 128)  # 1.2 GB, left unwritten so that it takes no room on disk
    np.lib.format.open_memmap("u.npy", "w+", np.float32, shape)
    with h5py.File("u.h5", "w") as file:
        file.create_dataset("u", shape, np.float32)[-1, -1] = 1
    kilobytes = int(subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True).stdout)
    assert kilobytes < 250_000
