"""The options of `read` as a `train` command that a shell can run."""

import os
import platform
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from fourierop.io import flags
from fourierop.io.flags import spelled
from fourierop.io.formats import Paths, listed

_REPEATED = {"inputs": "--input", "outputs": "--output", "trajectory": "--trajectory", "params": "--param"}


def train_command(paths: Paths, options: Mapping[str, Any]) -> str:
    files = [os.path.join(os.curdir, path) if path.startswith("-") else path for path in listed(paths)]
    words = [word for pair in _flags(options) for word in pair]
    quote = _quoted_for_windows if platform.system() == "Windows" else shlex.quote
    return " ".join(map(quote, ["fourierop", "train", *files, *words, "--out", "model.safetensors"]))


def _quoted_for_windows(word: str) -> str:
    """cmd.exe knows only double quotes, and expands %NAME% even inside them."""
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    # Backslashes count double before a quote, the closing one included.
    pieces = (re.sub(r'(\\+)(?="|\Z)', r"\1\1", piece).replace('"', '""') for piece in word.split("%"))
    return "^%".join(f'"{piece}"' if piece else "" for piece in pieces) or '""'


def wall_flags(walls: Any) -> Iterator[str]:
    """Wall values as `--wall` takes them."""
    for field, wall in flags.walls(walls).items():
        if isinstance(wall, Mapping):
            yield from (f"{field}:{axis}={spelled(ends, ',')}" for axis, ends in wall.items())
        else:
            yield f"{field}={spelled(wall)}"


def _flags(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, flag in _REPEATED.items():
        yield from ((flag, name) for name in flags.names(options.get(key)))
    for field, axes in flags.axes(options.get("axes")).items():
        yield "--axes", f"{field}={','.join(axes)}".removeprefix("=")
    yield from (("--face", f"{name}={face}") for name, face in flags.faces(options.get("face")).items())
    yield from (("--rename", f"{old}={new}") for old, new in flags.renames(options.get("rename")).items())
    for key in ("columns", "time", "mask", "boundary", "placement", "extent", "stride", "model"):
        if (value := options.get(key)) is None:
            continue
        if isinstance(value, Mapping):
            value = [f"{axis}={spelled(each)}" for axis, each in value.items()]
        several = isinstance(value, tuple | list) and not (key == "extent" and flags.is_interval(value))
        yield f"--{key}", ",".join(map(spelled, value)) if several else spelled(value)
    yield from (("--wall", wall) for wall in wall_flags(options.get("walls")))
    yield from (("--symmetry", change) for change in flags.names(options.get("symmetries")))
