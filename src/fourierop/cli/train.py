"""`fourierop train`."""

import json
import os
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

import fourierop as fo
from fourierop.cli import options
from fourierop.cli.inspect import dataset_lines
from fourierop.errors import InputError
from fourierop.text import plain

INTERRUPTED = 130  # the shell's status for Ctrl-C
MODELS = "fno (the default), factorized, u-shaped, transform-once, laplace, learned-basis or kernel."


def _recipe(help: str) -> Any:
    return typer.Option(help=f"Recipe: {help}", show_default=False)


def _stepping(help: str) -> Any:
    return typer.Option(help=f"Stepping: {help}", show_default=False)


def _uncertainty(help: str) -> Any:
    return typer.Option(help=f"Uncertainty: {help}", show_default=False)


def train(
    files: options.Files,
    out: Annotated[Path, typer.Option(help="The model file to write.", show_default=False)],
    inputs: options.Inputs = None,
    outputs: options.Outputs = None,
    time: options.Time = None,
    params: options.Params = None,
    trajectory: options.Trajectory = None,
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
    columns: options.Columns = None,
    model: Annotated[str | None, typer.Option(help=MODELS, show_default=False)] = None,
    old: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Go on from this model, and read the files like it.")
    ] = None,
    seconds: options.Seconds = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    envelope: Annotated[
        list[str] | None, typer.Option(help="A factor on the outputs, as in 'x**2', or 'u=x**2' for one. Repeats.")
    ] = None,
    from_rest: Annotated[bool, typer.Option("--from-rest", help="The outputs stand still at time 0.")] = False,
    transform: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=KIND", help="log, positive or none; otherwise chosen from the data. Repeats."),
    ] = None,
    modes: Annotated[str | None, _recipe("the modes kept, on all axes or each, as in 12,8.")] = None,
    width: Annotated[int | None, _recipe("channels in each layer.")] = None,
    depth: Annotated[int | None, _recipe("layers.")] = None,
    basis: Annotated[str | None, _recipe("fourier, sine, cosine, mixed or polynomial, on all axes or each.")] = None,
    normalise: Annotated[bool | None, _recipe("scale the fields to unit size.")] = None,
    position: Annotated[bool | None, _recipe("tell the network where each point is.")] = None,
    filters: Annotated[str | None, _recipe("widths of local filters, as in 0.02,0.05 of each axis; or none.")] = None,
    linear: Annotated[bool | None, _recipe("fit a linear part by least squares beside the network.")] = None,
    gaussian_process: Annotated[bool | None, _recipe("keep a Gaussian process in the model, or try none.")] = None,
    scalars: Annotated[str | None, _recipe("how time and parameters enter: gates or channels.")] = None,
    cosines: Annotated[int | None, _recipe("time enters as this many cosines.")] = None,
    period: Annotated[float | None, _recipe("the period of the slowest cosine.")] = None,
    implicit: Annotated[bool | None, _recipe("a schedule's value at a frame acts on that same frame.")] = None,
    clock: Annotated[bool | None, _recipe("tell a causal model the time.")] = None,
    loss: Annotated[str | None, _recipe("relative or mse.")] = None,
    slopes: Annotated[float | None, _recipe("the weight of the slopes' error in the loss.")] = None,
    optimiser: Annotated[str | None, _recipe("soap or adam.")] = None,
    learning_rate: Annotated[float | None, _recipe("the highest learning rate.")] = None,
    schedule: Annotated[str | None, _recipe("decay, constant, or the steps between halvings of the rate.")] = None,
    weight_decay: Annotated[float | None, _recipe("decoupled weight decay.")] = None,
    batch: Annotated[int | None, _recipe("examples in each step.")] = None,
    coarse: Annotated[bool | None, _recipe("start on coarser grids.")] = None,
    find_symmetries: Annotated[bool | None, _recipe("look for mirrors, swaps and changes of sign.")] = None,
    validation: Annotated[float | None, _recipe("the share of the runs that is held out.")] = None,
    precision: Annotated[str | None, _recipe("float32 or bfloat16.")] = None,
    history: Annotated[int | None, _stepping("frames that the model reads; 1 by default.")] = None,
    ahead: Annotated[int | None, _stepping("frames that it predicts in one pass; 1 by default.")] = None,
    strides: Annotated[int | None, _stepping("also learn steps of up to this many frames.")] = None,
    unroll: Annotated[int | None, _stepping("passes on its own predictions in training.")] = None,
    noise: Annotated[float | None, _stepping("noise on the frames read, relative to their size.")] = None,
    conserve: Annotated[list[str] | None, _stepping("a field whose integral never changes. Repeats.")] = None,
    uncertainty: Annotated[
        bool, typer.Option("--uncertainty", help="Add error bands, for predict --interval.")
    ] = False,
    method: Annotated[str | None, _uncertainty("laplace (the default) or ensemble.")] = None,
    interval: Annotated[float | None, _uncertainty("the highest level that you will ask for; 0.9 by default.")] = None,
    calibration: Annotated[
        int | None, _uncertainty("runs set aside to size the bands; by default a fifth, or none of few runs.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint beside --out.")] = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on data files.

    With no budget it stops by itself, and Ctrl-C keeps the best model so far. The recipe is chosen from the data
    unless you set it; the stepping flags go with --trajectory.
    """
    given = dict(locals())
    checkpoint = Path(f"{out}.checkpoint")
    replaces = _require_room(out, checkpoint, [*files, *filter(None, [old])], resume, overwrite)
    given["modes"] = modes and options.counts("--modes", modes)
    given["filters"] = filters and _widths(filters)
    given["basis"] = basis.split(",") if basis and "," in basis else basis
    given["schedule"] = int(schedule) if schedule and schedule.isdecimal() else schedule
    leads = os.environ.get("RANK", "0") == "0"  # under torchrun, one process speaks and writes for all

    def say(text: str) -> None:
        if leads:
            typer.echo(text, err=as_json)

    from fourierop.evaluation.training import account
    from fourierop.io.inspection import described

    recipe, stepping = _settings(fo.Recipe, given), _settings(fo.Stepping, given)
    if old and model:
        raise InputError("--from goes on with the old model's kind. Leave --model out.")
    _require_sound(model or "fno", seconds, steps)
    bands = {name: given[name] for name in ("method", "interval", "calibration") if given[name] is not None}
    if bands and not uncertainty:
        raise InputError(f"--{next(iter(bands))} describes error bands. Add --uncertainty, or leave it out.")
    earlier = old and fo.load(old)
    data = fo.read(files, like=earlier, solved=True, **options.reading(given))
    say("\n".join(dataset_lines(described(data))))
    if resume and not checkpoint.exists():
        say(f"There is no checkpoint {checkpoint}, so training starts afresh.")
    other_run = None if resume else _identity(checkpoint)
    surrogate = (fo.fit_with_uncertainty if uncertainty else fo.fit)(
        data,
        earlier or model or "fno",
        seconds=seconds,
        steps=steps,
        seed=seed,
        recipe=recipe,
        stepping=stepping,
        envelope=_envelopes(envelope or [], list(data.outputs)),
        from_rest=from_rest,
        transform=_transforms(transform or []),
        checkpoint=checkpoint,
        resume=resume,
        overwrite=overwrite,
        device=device,
        **bands,
    )
    summary = surrogate.summary
    resumable = _identity(checkpoint) not in (None, other_run)
    if leads:
        _save(surrogate, out := options.unclaimed(out, replaces), checkpoint if resumable else None)
        if not summary["interrupted"]:
            checkpoint.unlink(missing_ok=True)
        if as_json:
            typer.echo(json.dumps(plain(summary), indent=2))
    say("\n".join([*account(summary), f"Wrote {out}."]))
    if summary["interrupted"]:
        remedy = f" To go on from {checkpoint}, repeat the command with --resume." * resumable
        say(f"Interrupted: that is the best model so far.{remedy}")
        raise typer.Exit(INTERRUPTED)


def _identity(path: Path) -> tuple[int, int] | None:
    """What changes when a file is replaced."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _save(surrogate: "fo.Surrogate", out: Path, checkpoint: Path | None) -> None:
    """If `out` cannot be written, the message says where the work still is."""
    try:
        surrogate.save(out)
    except InputError as error:
        said = [str(error)]
        with suppress(InputError, OSError):  # the temporary folder is often on another disk
            surrogate.save(spare := Path(tempfile.gettempdir(), f"{uuid.uuid4().hex[:8]}-{out.name}"))
            said.append(f"The model is in {spare} for now: move it to a safe place.")
        if checkpoint:
            said.append(f"{checkpoint} is kept: repeat the command with --resume to write the model from it.")
        raise InputError(" ".join(said)) from error


def _require_room(out: Path, checkpoint: Path, files: list[Path], resume: bool, overwrite: bool) -> bool:
    """Returns whether `out` may be replaced."""
    options.require_writable(checkpoint, True, files)
    if checkpoint.exists() and not (resume or overwrite):
        raise InputError(
            f"{checkpoint} holds an unfinished run. Pass --resume to go on, or --overwrite to start afresh."
        )
    if resume and not overwrite and checkpoint.exists() and out.is_file():
        overwrite = fo.load(out).summary.get("interrupted", False)  # what Ctrl-C left is the run's own to replace
    options.require_writable(out, overwrite, files)
    return overwrite


def _require_sound(model: str, seconds: float | None, steps: int | None) -> None:
    """`fit` checks these too, but only after the files have been read."""
    from fourierop.models import network_class
    from fourierop.training.budget import Budget

    network_class(model)
    Budget(seconds, steps)


def _settings(kind: Any, given: Mapping[str, Any]) -> Any:
    """A `Recipe` or a `Stepping` of the flags that bear its fields' names; None if there are none."""
    chosen = {field.name: given[field.name] for field in fields(kind) if given.get(field.name) not in (None, [])}
    return kind(**chosen) if chosen else None


def _widths(text: str) -> tuple[float, ...]:
    try:
        return () if text == "none" else tuple(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"--filters takes widths as in 0.02,0.05, or none, not {text!r}.") from None


def _transforms(texts: list[str]) -> dict[str, str]:
    if bad := [text for text in texts if "=" not in text]:
        raise InputError(f"--transform takes a name and log, positive or none, as in K=log, not {bad[0]!r}.")
    return dict(text.rpartition("=")[::2] for text in texts)


def _envelopes(texts: list[str], outputs: list[str]) -> dict[str, str]:
    pairs = [text.rpartition("=")[::2] for text in texts]
    return {each: formula for name, formula in pairs for each in ([name] if name else outputs)}
