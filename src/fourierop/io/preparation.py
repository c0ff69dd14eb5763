"""Opened files made alike: in one set of units, with their points located and their frames gathered."""

from collections.abc import Mapping, Sequence

from fourierop.data.scattered import coordinate_names
from fourierop.grid import POINT
from fourierop.io import flags, points, series, units
from fourierop.io.roles import Roles, declared
from fourierop.io.selection import parsed, unpicked
from fourierop.io.stored import Contents
from fourierop.io.trained import Trained


def prepared(
    files: Sequence[Contents],
    named: Roles,
    axes: Mapping[str, flags.Axes],
    trained: Trained | None,
    solved: bool | None,
) -> list[Contents]:
    """`named` are the roles that the user gave."""
    said = declared(files)
    if trained:
        schema = trained.schema
        inputs, results, states = list(schema.fields), list(schema.outputs), schema.states if solved else []
    else:
        inputs, states = named.inputs or said.get("inputs", []), named.trajectory or said.get("trajectory", [])
        results = [*(named.outputs or said.get("outputs", [])), *states]
    wanted = {parsed(files, name)[0] for name in (*inputs, *results, *filter(None, [named.mask]))}
    picked = [name for name in (*inputs, *results) if parsed(files, name)[1] is not None and (solved or not trained)]
    asked = {
        *wanted,
        *(parsed(files, name)[0] for name in (*named.params, *(trained.schema.params if trained else ()))),
    }
    evolving = {parsed(files, name)[0] for name in (*(trained.schema.states if trained else states), *picked)}
    fields = [*inputs, *filter(None, [named.mask])]
    fields = [name for name in (*inputs, *results) if trained.has_points(name)] if trained else fields
    fields = [*evolving, *(parsed(files, name)[0] for name in fields)]
    for file in files:
        file.list_arrays(asked)
        for name in fields:
            file.widen(name, space=True, time=name in evolving)
    units.unify(files, {unpicked(name): unit for name, unit in trained.schema.units.items()} if trained else {})
    listed = POINT in flags.space_in(axes)
    if trained.coordinates_are_inputs if trained else listed and coordinate_names(inputs):
        for file in files:
            points.as_arrays(file)
    else:
        files = points.locate(files, wanted, axes)
        if not (trained.on_meshes if trained else listed or _names_a_boundary(named, files)):
            points.to_grids(files, wanted, any_domain=bool(trained))
        if trained.on_meshes if trained else any(file.points is not None for file in files):
            for file in files:
                points.from_grid(file, wanted)
    return series.gathered(files, {parsed(files, name)[0] for name in (*states, *picked)})


def _names_a_boundary(named: Roles, files: Sequence[Contents]) -> bool:
    sides = {side for wall in (named.walls or {}).values() if isinstance(wall, Mapping) for side in wall}
    return any(":" not in face for face in named.faces.values()) or any(
        sides & {"boundary", *file.mesh.boundaries} for file in files if file.mesh
    )
