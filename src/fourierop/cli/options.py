"""The flags that the commands share.

Those for reading data pass to `read` as they are: the library takes these spellings, and None for a
flag that was left out. Declare one as `inputs: Inputs = None`.
"""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fourierop.errors import InputError

if TYPE_CHECKING:
    from fourierop.surrogate.surrogate import Surrogate


def _flag(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="Data files: .npz, .npy, .pt, .mat, HDF5, NetCDF or CSV. NAME=FILE names a file's only array.",
        show_default=False,
    ),
]
Inputs = Annotated[
    list[str] | None, _flag("--input", "NAME", "An input field, fixed or timed; u[0] is u's first frame. Repeats.")
]
Outputs = Annotated[
    list[str] | None, _flag("--output", "NAME", "An output field or number; u[-1] is u's last frame. Repeats.")
]
Time = Annotated[str | None, _flag("--time", "NAME", "The array of times, one for each sample or for each frame.")]
Params = Annotated[list[str] | None, _flag("--param", "NAME", "One number, or one schedule, for each sample. Repeats.")]
Trajectory = Annotated[list[str] | None, _flag("--trajectory", "NAME", "A field to learn time stepping of. Repeats.")]
Mask = Annotated[str | None, _flag("--mask", "NAME", "An array that is 1 on the cells that count, or FIELD.finite.")]
Axes = Annotated[
    list[str] | None,
    _flag("--axes", "AXES", "What each axis holds, as in sample,time,x,y,channel; u=sample,x for one field. Repeats."),
]
Faces = Annotated[
    list[str] | None,
    _flag("--face", "NAME=AXIS:END", "An array on a wall: flux=y:start, or p=inlet on a mesh. Repeats."),
]
Boundary = Annotated[
    str | None,
    _flag("--boundary", "KINDS", "periodic, dirichlet, neumann or free, for all axes or each; dirichlet:free mixes."),
]
Placement = Annotated[str | None, _flag("--placement", "KINDS", "Where the points sit: ends, left or centres.")]
Extent = Annotated[str | None, _flag("--extent", "A:B,...", "The domain, for all axes or each, as in 0:1,0:2.")]
Stride = Annotated[str | None, _flag("--stride", "N,...", "Keep every Nth point, on all axes or each.")]
Walls = Annotated[
    list[str] | None,
    _flag("--wall", "FIELD=VALUE", "Values at dirichlet ends: u=300, u:x=0,T_right, u:clamp=0 or p=none. Repeats."),
]
Symmetries = Annotated[
    list[str] | None, _flag("--symmetry", "CHANGE", "A symmetry of the problem, as in 'mirror x, negate u'. Repeats.")
]
Rename = Annotated[list[str] | None, _flag("--rename", "OLD=NEW", "Read an array under another name. Repeats.")]
Columns = Annotated[str | None, _flag("--columns", "NAME,...", "The columns of tables without a header, as in x,y,T.")]
READING = (
    *("inputs", "outputs", "time", "params", "trajectory", "mask", "axes", "face"),
    *("boundary", "placement", "extent", "stride", "walls", "symmetries", "rename", "columns"),
)

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `train` wrote.", show_default=False)]
RESULTS_HELP = "A .npz, .h5, .nc, .csv, .xlsx, .vtu, .vti, .vtr or .pvd file; {sample} in it gives one for each run."
Results = Annotated[Path, typer.Option("--out", help=RESULTS_HELP, show_default=False)]
TimeValues = Annotated[str | None, _flag("--time", "T,...", "The times, in place of the file's.")]
ParamValues = Annotated[list[str] | None, _flag("--param", "NAME=NUMBER", "In place of the file's value. Repeats.")]
Points = Annotated[str | None, _flag("--points", "N,...", "Give the outputs on this many points, on all axes or each.")]
At = Annotated[
    list[str] | None,
    _flag("--at", "X,...|FILE", "Give the outputs at a point, or at the rows of a .npy or .csv file. Repeats."),
]
Interval = Annotated[
    float | None,
    _flag("--interval", "SHARE", "Add NAME_lower and NAME_upper, which hold this share of the true values, as in 0.9."),
]
WholeField = Annotated[bool, typer.Option("--whole-field", help="The bands hold that share of whole fields.")]
Seconds = Annotated[float | None, typer.Option(help="Train for this long.", show_default=False)]
Steps = Annotated[
    int | None, typer.Option(help="Train for this many steps, which repeats exactly.", show_default=False)
]
Seed = Annotated[int, typer.Option(help="Seeds the weights, the validation split and the batches.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. By default, CUDA where there is a device.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]


def reading(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that `read` takes."""
    return {name: arguments[name] for name in READING if name in arguments}


def loaded(model: Path, device: str | None) -> "Surrogate":
    from fourierop.surrogate.surrogate import load
    from fourierop.training.team import Team

    return load(model, Team(device).device)


def require_writable(out: Path, overwrite: bool, sources: Iterable[Path] = ()) -> None:
    """Check where a command will write, before its long work starts. `sources` are the files that it reads."""
    patterns = [each for source in map(str, sources) for each in (source, source.partition("=")[2])]
    paths = (
        path
        for pattern in patterns
        for path in (pattern, *glob.glob(re.sub(r"\{[^{}]+\}", "*", pattern)))
        if os.path.exists(path)
    )
    if out.exists() and any(map(out.samefile, paths)):
        raise InputError(f"{out} is one of this command's inputs. Choose another name for the result.")
    if out.is_dir():
        raise InputError(f"{out} is a folder: name a file in it.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is a device or a pipe. Name an ordinary file.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or pass --overwrite.")
    nearest = next(folder for folder in out.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{out} cannot be written, as {nearest} is not a folder that you may write to.")


def unclaimed(out: Path, overwrite: bool) -> Path:
    """Where to write after long work: `out`, or a numbered name beside it if another job has taken that meanwhile."""
    others = (out.with_stem(f"{out.stem}-{number}") for number in itertools.count(2))
    return out if overwrite or not out.exists() else next(path for path in others if not path.exists())


def numbers(flag: str, text: str) -> list[float]:
    """The numbers in a flag's value, such as "0.1,0.2"."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers separated by commas, as in 0.1,0.2, not {text!r}.") from None


def counts(flag: str, text: str) -> int | list[int]:
    """One whole number for all axes, or one for each, as in "12,8"."""
    if not all(part.strip().isdecimal() and int(part) > 0 for part in text.split(",")):
        raise InputError(f"{flag} takes a whole number above zero, or one for each axis as in 12,8, not {text!r}.")
    return [int(part) for part in text.split(",")] if "," in text else int(text)


def resized(grid: Any, points: str) -> Any:
    """The grid with the numbers of `--points`."""
    shape = counts("--points", points)
    return grid.resized([shape] * grid.ndim if isinstance(shape, int) else shape)


def values(time: str | None = None, params: list[str] | None = None) -> dict[str, list[float]]:
    """`--time 0.1,0.2 --param nu=0.02` as the `values` that `read` takes."""
    given = {} if time is None else {"time": numbers("--time", time)}
    for text in params or []:
        name, _, value = text.rpartition("=")
        if not name:
            raise InputError(f"--param takes NAME=NUMBER here, as in nu=0.02, not {text!r}.")
        given[name] = numbers("--param", value)
    return given
