"""Users' files as a Dataset, with or without a model to read them for. docs/data.md describes the options.

The stages, each in a module of its own: formats, preparation, roles, chosen, axes, pairing, arrangement (or meshes),
domain and assembly. `trained` holds what a model adds to them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.data.subsets import joined, subset
from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io import flags
from fourierop.io.assembly import assemble
from fourierop.io.axes import follow_meshes, label, place
from fourierop.io.chosen import Chosen
from fourierop.io.domain import Domain
from fourierop.io.formats import Paths, open_files
from fourierop.io.meshes import OnMeshes
from fourierop.io.pairing import pair
from fourierop.io.preparation import prepared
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
    rename: Mapping[str, str] | Names = None,
    columns: Names = None,
    values: Mapping[str, Any] | None = None,
    solved: bool | None = None,
) -> Dataset:
    """Read one file or several: arrays of one name are joined by sample, and the others stand side by side.

    `inputs`, `outputs`, `time`, `params` and `mask` name the files' arrays; "u[0]" and "u[1:]" pick frames. Naming
    `trajectory` fields gives `Trajectories`. `axes` says what the arrays' axes hold, as in "sample,time,x,y,channel" or
    `{"u": "x,time"}`, and `face` puts an array on a wall, as in `{"flux": "y:start"}`. `boundary`, `placement`,
    `extent` and `stride` take one value, one for each spatial axis, or a dict by axis. What is left out comes from the
    file, and `reading["summary"]` of the result says how it was read. Large HDF5 and .npy arrays stay on disk.

    Runs are paired by their labels, in the order of the first file. Braces capture values from paths, as in
    "run_{sample}/step_{time}.csv" or "nu_{nu}.csv". `rename` maps the files' names to those used here or by the model.
    `columns` names those of tables without a header, as in "x,y,T".

    `like` is a model, which supplies the names, the domain, and whatever else the files leave unsaid. `values` holds
    numbers for parameters and for "time", in place of the files'. Cases that are not yet `solved` need no outputs; for
    a model, the outputs are read by default if they are there.
    """
    trained = None if like is None else Trained(like)
    given_axes, values = flags.axes(axes), dict(values or {})
    space = flags.space_in(given_axes)
    if trained:
        space = (POINT,) if trained.on_meshes else (*trained.grid.names, *space)
    header = flags.columns(columns) or (trained.reading.get("columns", []) if trained else [])
    needs_runs = (
        not trained or solved is not False or bool(trained.schema.fields or (trained.on_meshes and not trained.mesh))
    )
    files = open_files(
        paths, space, rename, needs_runs, header, [*trained.schema.params] if trained else flags.names(params)
    )
    headless = any(file.given_columns for file in files)
    if columns and not headless:
        raise flags.BadOption(
            f"--columns gives {len(header)} names, but no table without a header has as many columns. Name each "
            "column, or change a header's names with --rename."
        )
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
    files = prepared(files, named, given_axes, trained, solved)
    on_meshes = trained.on_meshes if trained else any(file.points is not None for file in files)
    if not on_meshes and (unknown := [item for item in named.faces.items() if ":" not in item[1]]):
        raise flags.bad_face(*unknown[0])
    roles = trained.roles(named, files, solved) if trained else completed(named, files, solved is not False)
    if on_meshes and not mask:
        roles = replace(roles, mask=None)  # a table's own only marks the rows that it has
    chosen = Chosen.of(files, roles, values, trained)
    evidence = chosen.evidence()
    source = label(chosen.fields, chosen.params, given_axes, roles.faces, evidence, trained)
    labels, notes = pair(chosen)
    domain = Domain(boundary, placement, extent, stride)
    if on_meshes:
        arrangement = OnMeshes(chosen.files, chosen.fields, chosen.taken, trained.mesh if trained else None)
        data = assemble(chosen, arrangement, domain, source, solved, labels)
    else:
        data = _on_grids(chosen, given_axes, domain, source, solved, labels)
    assert data.reading is not None
    data.reading |= {"columns": header} if headless else {}
    data.reading["summary"] = "\n".join([data.reading["summary"], *filter(None, notes)])
    return data


def _on_grids(
    chosen: Chosen,
    given_axes: Mapping[str, flags.Axes],
    domain: Domain,
    source: str,
    solved: bool | None,
    labels: list[str] | None,
) -> Dataset:
    files, roles, trained = chosen.files, chosen.roles, chosen.trained
    if not trained or trained.follows_meshes:
        follow_meshes(chosen.fields, files, chosen.taken)
    numbers = not any(flags.spatial(part.axes) for field in chosen.fields for part in field.parts)
    own = files[0].grid.names if files and files[0].grid else tuple(chosen.evidence().coordinates) * numbers
    space = place(chosen.fields, given_axes, roles.faces, own, trained)
    groups = list(chosen.by_resolution(space))
    parts = []
    for group, runs in groups:
        arrangement = group.arranged(space)
        if len(groups) > 1:
            arrangement.window, arrangement.total = runs, sum(len(each) for _, each in groups)
        names = [labels[run] for run in runs] if labels and len(groups) > 1 else labels
        parts.append(assemble(group, arrangement, replace(domain, extents={}), source, solved, names))
    if len(parts) == 1:
        return parts[0]
    data = subset(joined(parts), np.argsort(np.concatenate([runs for _, runs in groups])))
    data.reading = next(part.reading for part in parts if part.grid == data.grid)
    return data
