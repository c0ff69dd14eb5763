"""Users' files as a Dataset, with or without a model to read them for. docs/data.md describes the options.

The stages, each in a module of its own: formats, roles, chosen, axes, arrangement, domain and assembly.
`trained` holds what a model adds to them.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.data.subsets import joined, subset
from fourierop.errors import InputError
from fourierop.io import flags
from fourierop.io.assembly import assemble
from fourierop.io.axes import follow_meshes, label, place
from fourierop.io.chosen import Chosen
from fourierop.io.domain import Domain
from fourierop.io.formats import Paths, open_files
from fourierop.io.roles import Roles, completed
from fourierop.io.trained import Trained

if TYPE_CHECKING:
    from fourierop.surrogate.surrogate import Surrogate

Names = str | Sequence[str] | None


def read(
    paths: Paths,
    *,
    like: "Surrogate | None" = None,
    inputs: Names = (),
    outputs: Names = (),
    time: str | None = None,
    params: Names = (),
    trajectory: Names = (),
    mask: str | None = None,
    axes: Any = None,
    face: Any = None,
    boundary: Any = None,
    placement: Any = None,
    extent: Any = None,
    stride: Any = None,
    walls: Any = None,
    symmetries: Names = None,
    values: Mapping[str, Any] | None = None,
    solved: bool | None = None,
) -> Dataset:
    """Read one file or several: arrays of one name are joined by sample, and the others stand side by side.

    `inputs`, `outputs`, `time`, `params` and `mask` name the files' arrays; "u[0]" and "u[1:]" pick frames. Naming
    `trajectory` fields gives `Trajectories`. `axes` says what the arrays' axes hold, as in "sample,time,x,y,channel" or
    `{"u": "x,time"}`, and `face` puts an array on a wall, as in `{"flux": "y:start"}`. `boundary`, `placement`,
    `extent` and `stride` take one value, one for each spatial axis, or a dict by axis. What is left out comes from the
    file, and `reading["summary"]` of the result says how it was read. Large HDF5 and .npy arrays stay on disk.

    `like` is a model, which supplies the names, the domain, and whatever else the files leave unsaid. `values` holds
    numbers for parameters and for "time", in place of the files'. Cases that are not yet `solved` need no outputs; for
    a model, the outputs are read by default if they are there.
    """
    trained = None if like is None else Trained(like)
    given_axes, values = flags.axes(axes), dict(values or {})
    files = open_files(paths, trained.grid.names if trained else flags.space_in(given_axes))
    if not files and not trained:
        raise InputError("Give at least one data file.")
    named = Roles(
        inputs=flags.names(inputs),
        outputs=flags.names(outputs),
        trajectory=flags.names(trajectory),
        params=flags.names(params),
        time=time,
        mask=mask,
        faces=flags.faces(face),
        walls=None if walls is None else flags.walls(walls),
        symmetries=None if symmetries is None else flags.names(symmetries),
        walls_given=walls is not None,
    )
    roles = trained.roles(named, files, solved) if trained else completed(named, files, solved is not False)
    chosen = Chosen.of(files, roles, values, trained)
    evidence = chosen.evidence()
    source = label(chosen.fields, chosen.params, given_axes, roles.faces, evidence, trained)
    if not trained or trained.follows_meshes:
        follow_meshes(chosen.fields, files, chosen.taken)
    numbers = not any(flags.spatial(part.axes) for field in chosen.fields for part in field.parts)
    own = files[0].grid.names if files and files[0].grid else tuple(evidence.coordinates) * numbers
    space = place(chosen.fields, given_axes, roles.faces, own, trained)
    groups = list(chosen.by_resolution(space))
    parts = []
    for group, runs in groups:
        arrangement = group.arranged(space)
        if len(groups) > 1:
            arrangement.window, arrangement.total = runs, sum(len(each) for _, each in groups)
        parts.append(assemble(group, arrangement, Domain(boundary, placement, extent, stride), source, solved))
    if len(parts) == 1:
        return parts[0]
    data = subset(joined(parts), np.argsort(np.concatenate([runs for _, runs in groups])))
    data.reading = next(part.reading for part in parts if part.grid == data.grid)
    return data
