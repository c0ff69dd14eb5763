"""`fourierop explore`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fourierop as fo
from fourierop.cli import options
from fourierop.errors import require_choice

if TYPE_CHECKING:
    import pandas as pd

    from fourierop.active.solver import Solver

TABLES = (".csv", ".tsv", ".txt", ".xlsx")
SOLVER_HELP = (
    "A command that reads the .npz file {input} and writes {output}, as in 'python solve.py {input} {output}'; "
    "or a problem as `generate` takes it."
)


def explore(
    files: options.Files,
    solver: Annotated[str, typer.Option(help=SOLVER_HELP, show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for the runs and the model. Name it again to resume.")],
    runs: Annotated[int, typer.Option(help="Stop once the folder holds this many solved runs.")] = 100,
    batch: Annotated[int | None, typer.Option(help="Runs between trainings; a fifth of all by default.")] = None,
    data: Annotated[Path | None, typer.Option(help="Runs that you have already, in a file that fo.write made.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds after which a command's run counts as failed.")] = None,
    workers: Annotated[int | None, typer.Option(help="Solve this many runs of a batch at once.")] = None,
    inputs: options.Inputs = None,
    time: options.Time = None,
    params: options.Params = None,
    mask: options.Mask = None,
    axes: options.Axes = None,
    face: options.Faces = None,
    boundary: options.Boundary = None,
    placement: options.Placement = None,
    extent: options.Extent = None,
    stride: options.Stride = None,
    walls: options.Walls = None,
    symmetries: options.Symmetries = None,
    rename: options.Rename = None,
    method: Annotated[str, typer.Option(help="Where the model's doubt comes from: ensemble or laplace.")] = "ensemble",
    seconds: options.Seconds = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Solve the candidates that teach a model most, and retrain as runs come in. The budget is for each training."""
    reading = options.reading({**locals(), "outputs": None, "trajectory": None})

    from fourierop.cli.workers import local

    solve, earlier, table = solver_of(solver, timeout), data and fo.read(data), _plan(files, reading)
    candidates = fo.read(files, **reading, solved=False) if table is None else table
    said = {name: value for name, value in reading.items() if value and name not in ("params", "rename")}
    training = {"seconds": seconds, "steps": steps, "seed": seed, "device": device}
    with local(workers, None if isinstance(solve, fo.Command) else partial(solver_of, solver, timeout)) as executor:
        more = {"method": method, "executor": executor, "domain": None if table is None else said}
        fo.explore(candidates, solve, out, runs=runs, batch=batch, data=earlier, **more, **training)
    typer.echo(f"Wrote {out / 'model.safetensors'} and {out / 'data.npz'}.")


def solver_of(text: str, timeout: float | None) -> "Solver":
    from fourierop import problems
    from fourierop.active.solver import Command

    named = "{input}" not in text and (text in problems.PROBLEMS or ".py:" in text)
    return problems.named(text) if named else Command(text, timeout)


def _plan(files: list[Path], reading: dict[str, Any]) -> "pd.DataFrame | None":
    """The parameters of a lone table of candidates that have no fields: those named, or else all."""
    from fourierop.active.plans import read_plan

    if len(files) > 1 or files[0].suffix.lower() not in TABLES or reading["inputs"]:
        return None
    table = read_plan(files[0], reading["rename"])
    for name in reading["params"] or ():
        require_choice("column of numbers", name, table.select_dtypes("number"))
    return table[reading["params"]] if reading["params"] else table
