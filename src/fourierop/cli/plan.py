"""`fourierop plan`."""

from pathlib import Path
from typing import Annotated

import typer

import fourierop as fo
from fourierop.cli import options
from fourierop.errors import InputError

PARAM_HELP = "A parameter's range, as in power=2:10, k=5:60:log or 'power [W]=2:10'. Repeats."
FILE_HELP = "Where each run's results belong, beside the table; run_{sample}.csv by default."


def plan(
    params: Annotated[list[str], typer.Option("--param", metavar="NAME=LOW:HIGH", help=PARAM_HELP, show_default=False)],
    runs: Annotated[int, typer.Option(help="The rows of the table, with those of --extend.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write.", show_default=False)],
    extend: Annotated[
        Path | None, typer.Option(help="An earlier plan: its rows stay, and its gaps are filled.")
    ] = None,
    file: Annotated[str | None, typer.Option(metavar="PATTERN", help=FILE_HELP)] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same plan.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a table of runs that fill the parameters' ranges evenly. `train` and `explore` read it."""
    options.require_writable(out, overwrite, [extend] if extend else [])
    ranges = {}
    for text in params:
        name, _, limits = text.rpartition("=")
        if not name or name in ranges:
            raise InputError(f"--param takes each NAME=LOW:HIGH once, as in power=2:10, not {text!r}.")
        ranges[name] = tuple(limits.split(":"))
    files = fo.plan(ranges, runs, out, extend=extend, file=file, seed=seed)["file"]
    typer.echo(f"Wrote {out}: {runs} runs. Their results belong beside it, as {files.iloc[0]} to {files.iloc[-1]}.")
