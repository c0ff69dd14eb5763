"""Zarr folders: through xarray where the arrays name their dimensions, and otherwise as plain arrays."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import xarray

from fourierop.extras import require_extra
from fourierop.io.formats import cf, h5arrays
from fourierop.io.stored import Contents, Stored


def load(path: Path) -> Contents:
    require_extra("zarr", f"Reading {path}", "zarr")
    import zarr

    root = zarr.open(path.absolute(), mode="r")
    members = {path.stem: root} if isinstance(root, zarr.Array) else dict(sorted(root.members(max_depth=None)))
    arrays = {name: each for name, each in members.items() if isinstance(each, zarr.Array)}
    named = [
        "_ARRAY_DIMENSIONS" in each.attrs or getattr(each.metadata, "dimension_names", None) or not each.shape
        for each in arrays.values()
    ]
    if all(named) and isinstance(root, zarr.Group):
        return cf.contents("Zarr", partial(_group, path.absolute()), ["", *(n for n in members if n not in arrays)])
    file = Contents("Zarr", bare=isinstance(root, zarr.Array))
    for name, array in arrays.items():
        file.add(name, Stored(array.shape, array.dtype, partial(nullcontext, array), outermost=0))
        h5arrays.add_unit(file, name, array.attrs)
    h5arrays.add_numbers(file, root.attrs)
    return file


@contextmanager
def _group(path: Path, group: str) -> Iterator[xarray.Dataset]:
    with xarray.open_zarr(path, group=group or None, chunks=None, decode_cf=False, consolidated=False) as data:
        yield data
