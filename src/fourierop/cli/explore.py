"""`fourierop explore`."""

from pathlib import Path
from typing import Annotated

import typer

import fourierop as fo
from fourierop.cli import options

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

    from fourierop import problems

    named = "{input}" not in solver and (solver in problems.PROBLEMS or ".py:" in solver)
    solve = problems.named(solver) if named else fo.Command(solver, timeout)
    candidates, earlier = fo.read(files, **reading, solved=False), data and fo.read(data)
    training = {"seconds": seconds, "steps": steps, "seed": seed, "device": device}
    fo.explore(candidates, solve, out, runs=runs, batch=batch, data=earlier, method=method, **training)
    typer.echo(f"Wrote {out / 'model.safetensors'} and {out / 'data.npz'}.")
