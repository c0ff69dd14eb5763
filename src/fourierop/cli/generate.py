"""`fourierop generate`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from fourierop.cli import options
from fourierop.errors import InputError

PROBLEM_HELP = (
    "burgers, darcy, navier-stokes, advection, kuramoto, duffing, composite, heater, nozzle, damper, foundation, "
    "void or bracket; or FILE.py:Class for a Problem of your own."
)
SET_HELP = "A setting of the problem, such as viscosity=0.01, viscosity=0.01:0.1 (a range) or trajectory=true. Repeats."


def generate(
    problem: Annotated[str, typer.Argument(help=PROBLEM_HELP)],
    out: Annotated[Path, typer.Option(help="The data file to write.")],
    samples: Annotated[int, typer.Option(help="How many cases to solve.")] = 100,
    points: Annotated[
        int | None, typer.Option(help="Points on each axis, or nodes of a mesh; each problem has a default.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same cases on any grid.")] = 0,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help=SET_HELP)] = None,
    workers: Annotated[int | None, typer.Option(help="Solve this many cases at once, each in a process.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the runs that a broken call kept.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Solve random cases of a problem. `train` reads a .npz, .h5 or .nc file without further flags."""
    options.require_writable(out, overwrite)
    chosen = dict(map(_setting, settings or []))

    from fourierop import problems
    from fourierop.cli import results
    from fourierop.cli.workers import local
    from fourierop.io.writers.runs import Runs
    from fourierop.io.writing import require_format

    require_format(out)
    load, folder = partial(problems.named, problem, **chosen), out.with_name(f"{out.name}.runs")
    if not resume and _kept(folder):
        if not overwrite:
            raise InputError(f"{folder} holds runs of a broken call. Pass --resume to use them, or --overwrite.")
        _discard(folder)
    try:
        with local(workers, load) as executor:
            data = problems.generate(load(), samples, points, seed, executor=executor, folder=folder)
        results.write(Runs.of(data), out, overwrite)
    except BaseException:
        if _kept(folder):
            typer.echo(f"The solved runs are kept in {folder}. Repeat the command with --resume.", err=True)
        raise
    _discard(folder)
    typer.echo(f"Wrote {out}: {data}")


def _kept(folder: Path) -> list[Path]:
    return list(folder.glob(f"{'[0-9a-f]' * 16}-*-*.npz"))


def _discard(folder: Path) -> None:
    for path in _kept(folder):
        path.unlink()
    with suppress(OSError):  # other files stay
        folder.rmdir()


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"Write a setting as NAME=VALUE, as in --set viscosity=0.01, not {text!r}.")
    return name.strip().replace("-", "_"), _value(value.strip())


def _value(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        numbers = tuple(int(part) if part.lstrip("+-").isdigit() else float(part) for part in text.split(":"))
    except ValueError:
        return text
    return numbers[0] if len(numbers) == 1 else numbers
