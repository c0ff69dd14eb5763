"""`fourierop rank`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import fourierop as fo
from fourierop.cli import options

SOLVED_HELP = "A file of cases that are solved or under way, which are then left out. Repeats."


def rank(
    model: options.Model,
    files: options.Files,
    out: options.Results,
    count: Annotated[int, typer.Option(help="How many to choose.")] = 10,
    solved: Annotated[list[Path] | None, typer.Option(help=SOLVED_HELP, show_default=False)] = None,
    axes: options.Axes = None,
    stride: options.Stride = None,
    rename: options.Rename = None,
    columns: options.Columns = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Choose which of a file's candidates to solve next, and write them, best first. The model needs --uncertainty."""
    options.require_writable(out, overwrite, [model, *files, *(solved or [])])

    from fourierop.data.subsets import subset
    from fourierop.io.writing import require_format

    require_format(out)
    surrogate = options.loaded(model, device)
    candidates = fo.read(files, like=surrogate, solved=False, axes=axes, stride=stride, rename=rename, columns=columns)
    done = fo.read(solved, like=surrogate, solved=False, stride=stride) if solved else None
    chosen = fo.rank(surrogate, candidates, count, solved=done)
    fo.write(subset(candidates, chosen), out)
    names = [candidates.label(run) for run in chosen]
    if as_json:
        typer.echo(json.dumps({"chosen": chosen.tolist()} | ({} if candidates.labels is None else {"labels": names})))
    typer.echo(f"Wrote {out}, with these of {len(candidates)} candidates: {' '.join(names)}", err=as_json)
