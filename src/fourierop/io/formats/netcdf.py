"""NetCDF 3 and 4 through xarray, which unpacks integers and turns fill values into NaN."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import xarray

from fourierop.io.flags import spatial
from fourierop.io.formats import dimensions, h5arrays
from fourierop.io.stored import Contents, Stored


def _open(path: Path) -> xarray.Dataset:
    # Times stay the numbers that the file holds, in its own units.
    engine = "h5netcdf" if h5py.is_hdf5(path) else "scipy"
    return xarray.open_dataset(path, engine=engine, decode_times=False, decode_timedelta=False, cache=False)


def load(path: Path) -> Contents:
    file = Contents("NetCDF", named_axes=True)
    with _open(path) as data:
        labels: dict[str, str] = {}
        for name in map(str, data.dims):
            role = dimensions.role(name)
            labels[name] = role if role == "channel" or (role and role not in labels.values()) else name
            if labels[name] == "time" and name in data.variables:
                file.coordinates["time"] = name
        if "sample" not in labels.values():
            located = [name for name in labels if name in data.variables and data[name].dtype.kind == "f"]
            file.doubtful = {name for name in spatial(list(labels.values())) if name.lower() not in dimensions.SPATIAL}
            file.doubtful -= set(located)
        for key, variable in data.variables.items():
            axes = tuple(labels[str(name)] for name in variable.dims)
            file.add(str(key), Stored(variable.shape, variable.dtype, partial(_variable, path.absolute(), key), axes))
        h5arrays.add_numbers(file, data.attrs)
    return file


@contextmanager
def _variable(path: Path, name: Hashable) -> Iterator[xarray.Variable]:
    with _open(path) as data:
        yield data.variables[name]
