"""`fourierop optimise`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fourierop as fo
from fourierop.cli import options
from fourierop.cli.explore import SOLVER_HELP, solver_of
from fourierop.errors import InputError, require_choice
from fourierop.text import plain, table

if TYPE_CHECKING:
    import numpy as np

    from fourierop.data.dataset import Dataset
    from fourierop.design.quantities import Quantity
    from fourierop.surrogate.surrogate import Surrogate

FILES_HELP = "Files with what is fixed. One design must serve all their runs, such as load cases."
QUANTITY_HELP = "A scalar output or a parameter; or max(T), min(T), mean(T) or max(abs(T)) of a field."
VARY_HELP = "A parameter's bounds. Any that is not fixed varies, by default over its trained range. Repeats."
LIMIT_HELP = "A limit on such a quantity, as in 'max(T)<=350' or 'max(T)<=80 degC'. Repeats."


def optimise(
    model: options.Model,
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE...", help=FILES_HELP, show_default=False)] = None,
    minimise: Annotated[
        str | None, typer.Option("--minimise", "--minimize", metavar="QUANTITY", help=QUANTITY_HELP)
    ] = None,
    maximise: Annotated[
        str | None, typer.Option("--maximise", "--maximize", metavar="QUANTITY", help="In place of --minimise.")
    ] = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="NAME[=LOW:HIGH]", help=VARY_HELP)] = None,
    params: Annotated[
        list[str] | None, typer.Option("--param", metavar="NAME=NUMBER", help="Fix a parameter. Repeats.")
    ] = None,
    time: options.TimeValues = None,
    constraints: Annotated[list[str] | None, typer.Option("--constraint", metavar="LIMIT", help=LIMIT_HELP)] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv or .xlsx file for the design.")] = None,
    solver: Annotated[str | None, typer.Option(help=f"Confirms the design. {SOLVER_HELP}")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds after which a command's run counts as failed.")] = None,
    rounds: Annotated[int, typer.Option(help="The most designs that the solver checks.")] = 5,
    folder: Annotated[Path | None, typer.Option(help="Keeps the solver's runs, so that none is repeated.")] = None,
    starts: Annotated[int, typer.Option(help="Searches, from the best of many random designs.")] = 8,
    steps: Annotated[int, typer.Option(help="Gradient steps of each search.")] = 150,
    seed: Annotated[int, typer.Option(help="Seeds the random designs.")] = 0,
    axes: options.Axes = None,
    rename: options.Rename = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the parameters that give the best result within bounds and constraints, and have a solver confirm them."""
    files, goal, sign = files or [], minimise or maximise, 1 if minimise else -1
    if not goal or (minimise and maximise):
        raise InputError("Give either --minimise or --maximise, as in --minimise 'max(T)'.")
    if out:
        options.require_writable(out, overwrite, [model, *files])
    fixed = options.values(time, params)

    import numpy as np

    from fourierop.design.quantities import Constraint, Quantity
    from fourierop.io.writing import require_table, write_table

    if out:
        require_table(out)
    solve, surrogate = solver and solver_of(solver, timeout), options.loaded(model, device)
    schema, trained = surrogate.schema, surrogate.coverage.ranges["parameter"]
    if schema.history or schema.memory:
        raise InputError("This model runs through time, so its design is a schedule. Use fo.optimise with `rollout`.")
    bounds = _bounds(surrogate, vary or [], fixed, files, rename)
    values = fixed | {name: [trained[name][0]] for name in bounds}  # the files need not hold what varies
    cases = fo.read(files, like=surrogate, solved=False, values=values, axes=axes, rename=rename)
    given = {name: each for name, each in _given(surrogate, cases).items() if name not in bounds}
    domain = schema, cases.grid if schema.fields or schema.enclosure else surrogate.grid, given.get("mask")
    objective, limits = Quantity.parse(goal, *domain), [Constraint.parse(text, *domain) for text in constraints or []]

    search = {"starts": starts, "steps": steps, "rounds": rounds, "seed": seed, "solver": solve, "folder": folder}
    design = fo.optimise(surrogate, lambda v: (sign * objective(v)).max(), bounds, given, constraints=limits, **search)

    case = given | {name: np.full(len(cases), value) for name, value in design.values.items()}
    inputs, numbers = ({name: case[name] for name in names} for names in (schema.fields, schema.params))
    guess = surrogate.predict(inputs, case.get("time"), numbers, mask=case.get("mask"), grid=domain[1], check=False)
    answers = {"predicted": guess}
    answers |= {"solved": design.outputs} if solve else {}
    quantities = {each.heading: each for each in (objective, *(limit.quantity for limit in limits))}
    found = {
        heading: {source: _measured(each, case | outputs) for source, outputs in answers.items()}
        for heading, each in quantities.items()
    }

    def shown(value: float, name: str) -> str:
        return f"{value:.6g} {schema.units.get(name, '')}".rstrip()

    def worst(quantity: "Quantity", sign: int) -> list[str]:
        return [shown(sign * (sign * each).max(), quantity.name) for each in found[quantity.heading].values()]

    settings = [["Parameter", "Value", "Range"]]
    for name, (low, high) in bounds.items():
        edge = ": at the edge of the training runs" * (name in design.at_edge)
        span = f"{max(low, trained[name][0]):.6g} to {min(high, trained[name][1]):.6g}{edge}"
        settings.append([name, shown(design.values[name], name), span])
    results = [["Quantity", "Goal", *map(str.capitalize, answers)]]
    results.append([objective.text, "least" if minimise else "greatest", *worst(objective, sign)])
    for limit in limits:
        bound = f"{'at most' if limit.sign > 0 else 'at least'} {shown(limit.limit, limit.quantity.name)}"
        results.append([limit.quantity.text, bound, *worst(limit.quantity, limit.sign)])
    lines = [table(settings), "", table(results), ""]
    lines += [f"Each quantity is its worst over the {len(cases)} cases."] * (len(cases) > 1)
    lines.append(
        f"The solver ran {design.solver_calls} time(s), for {len(design.rounds)} design(s)."
        if solve
        else "No solver has confirmed this design: see --solver."
    )
    if out:
        columns = {name: values for name, values in numbers.items() if values.ndim == 1}
        units = dict(schema.units)
        for heading, each in quantities.items():
            for source, measured in found[heading].items() if each.text not in columns else ():
                columns[f"{heading}_{source}"] = measured
                units |= {f"{heading}_{source}": units[each.name]} if each.name in units else {}
        write_table(out, columns, [cases.label(run) for run in range(len(cases))], units)
        lines.append(f"Wrote {out}.")
    if as_json:
        said = {"values": design.values, "quantities": {each.text: found[name] for name, each in quantities.items()}}
        more = {"feasible": design.feasible, "at_edge": design.at_edge, "solver_calls": design.solver_calls}
        typer.echo(json.dumps(plain(said | more | {"units": schema.units})))
    typer.echo("\n".join(lines), err=as_json)
    if not design.feasible:
        raise typer.Exit(1)


def _bounds(
    surrogate: "Surrogate", vary: list[str], fixed: dict[str, list[float]], files: list[Path], rename: list[str] | None
) -> dict[str, tuple[float, float]]:
    """Those of --vary, and none for each other parameter that neither --param nor a file fixes."""
    from fourierop.design.quantities import number
    from fourierop.io.formats import open_files
    from fourierop.io.selection import holds

    names = [name for name, each in surrogate.schema.params.items() if not each.timing]
    opened = open_files(files, surrogate.grid.names, rename, follow=False)
    bounds = {name: (-math.inf, math.inf) for name in names if name not in fixed and not holds(opened, name)}
    for text in vary:
        name, equals, limits = (part.strip() for part in text.partition("="))
        require_choice("parameter", name, names)
        if name in fixed:
            raise InputError(f"Give {name!r} either in --vary or in --param.")
        if equals and limits.count(":") != 1:
            raise InputError(f"--vary takes NAME or NAME=LOW:HIGH, as in {name}=2:10, not {text!r}.")
        low, _, high = limits.partition(":")
        low_value, high_value = (
            number(each, name, surrogate.schema) if each else side * math.inf for each, side in ((low, -1), (high, 1))
        )
        bounds[name] = low_value, high_value
    if not bounds:
        raise InputError(f"Nothing is left to vary. Name a parameter in --vary: {', '.join(names) or '(it has none)'}.")
    return {name: bounds[name] for name in names if name in bounds}


def _given(surrogate: "Surrogate", cases: "Dataset") -> dict[str, Any]:
    import numpy as np

    if len(cases.grids) > 1:
        raise InputError("The cases of one design must share their grid or mesh. Give only those that do.")
    schema, runs = surrogate.schema, np.arange(len(cases))
    given: dict[str, Any] = {name: values[runs] for name, values in (cases.inputs | cases.params).items()}
    if schema.time and not schema.forcing:
        if cases.time is None:
            raise InputError("This model needs the times at which to judge a design: give --time.")
        given["time"] = cases.time
    if schema.mask:
        given["mask"] = cases.mask_of(runs) if cases.mask is not None else np.asarray(surrogate.mask)
    if schema.enclosure and isinstance(cases.grid, fo.Mesh):
        given["mesh"] = cases.grid
    return given


def _measured(quantity: "Quantity", values: dict[str, Any]) -> "np.ndarray":
    import numpy as np
    import torch

    return quantity({quantity.name: torch.tensor(np.asarray(values[quantity.name]))}).numpy()
