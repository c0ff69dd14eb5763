"""NetCDF in all its versions, through xarray."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import xarray

from fourierop.extras import require_extra
from fourierop.io.formats import cf, hdf5, own
from fourierop.io.stored import Contents


def load(path: Path) -> Contents:
    with path.open("rb") as stream:
        is_cdf5 = stream.read(4) == b"CDF\x05"
    if is_cdf5:
        require_extra("netcdf", f"Reading {path}, which is CDF-5,", "netCDF4")
        with _group(path, "netcdf4", "") as data:  # this library reads zeros past the end of a file
            if sum(variable.nbytes for variable in data.variables.values()) > path.stat().st_size:
                raise EOFError("too few bytes for its variables")
    engine, groups = "netcdf4" if is_cdf5 else "scipy", [""]
    if h5py.is_hdf5(path):
        engine = "h5netcdf"
        with h5py.File(path, "r") as root:
            if own.KEY in root.attrs:
                return hdf5.load(path)
            root.visititems(lambda name, item: groups.append(name) if isinstance(item, h5py.Group) else None)
    return cf.contents("NetCDF", partial(_group, path.absolute(), engine), groups)


@contextmanager
def _group(path: Path, engine: str, group: str) -> Iterator[xarray.Dataset]:
    with xarray.open_dataset(path, engine=engine, group=group or None, decode_cf=False, cache=False) as data:
        yield data
