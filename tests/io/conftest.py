from pathlib import Path

import h5py
import numpy as np
import pytest

from fourierop.io import views

PUBLIC = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape)


@pytest.fixture
def streamed(monkeypatch):
    """Even the smallest file counts as large."""
    monkeypatch.setattr(views, "STREAM_ABOVE", 0)


@pytest.fixture
def hdf5():
    def save(path, arrays, attributes=None, **storage):
        with h5py.File(path, "w") as file:
            for name, values in arrays.items():
                file.create_dataset(name, data=values, **storage)
            for name, each in (attributes or {}).items():
                (file[name] if name in file else file.create_group(name)).attrs.update(each)
        return path

    return save


@pytest.fixture
def matlab73():
    """As MATLAB writes it: a text header that says 7.0, then HDF5 with every axis reversed."""

    def save(path, arrays):
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, values in arrays.items():
                values = np.atleast_2d(values).T
                if np.iscomplexobj(values):
                    values = np.rec.fromarrays([values.real, values.imag], names="real,imag")
                file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
        with open(path, "r+b") as stream:
            stream.write(b"MATLAB 7.0 MAT-file".ljust(124) + b"\x00\x02IM")
        return path

    return save


@pytest.fixture
def same():
    """Assert that two data sets hold the same examples on the same grid."""

    def values(data):
        named = data.inputs | data.outputs | data.params
        runs = [np.array([run]) for run in range(len(data))]
        return data.time, [({k: v[run] for k, v in named.items()}, data.mask_of(run)) for run in runs]

    def check(found, expected):
        assert (type(found), found.grid) == (type(expected), expected.grid)
        assert (found.samples, found.frames) == (expected.samples, expected.frames)
        assert (found.schema, found.grids) == (expected.schema, expected.grids)
        np.testing.assert_equal(values(found), values(expected))

    return check


@pytest.fixture
def public():
    def find(name):
        if not (PUBLIC / name).exists():
            pytest.skip(f"the public file {name} is not in ../shared/data")
        return PUBLIC / name

    return find
