"""Patterns of paths, the values that their braces capture, and what tells one name from the others."""

import glob
import os
import re
from collections.abc import Sequence

from fourierop.io.flags import BadOption

Token = str | float

_BRACES = re.compile(r"\{([^{}/\\]+)\}")
_NUMBER = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
# A hyphen is a sign only where it cannot be a separator.
_TOKEN = re.compile(rf"((?:(?<![^\W_])-)?{_NUMBER})|([^\W\d_]+)")
_WILDCARD = re.compile(r"(\*|\?|\[[^]]+\])")


def matches(pattern: str) -> dict[str, dict[str, str]]:
    """The paths in numerical order, each with the texts that the pattern's braces capture."""
    if os.path.exists(pattern):
        return {pattern: {}}
    paths = in_order(glob.glob(_BRACES.sub("*", pattern)))
    if not (names := _BRACES.findall(pattern)):
        return {path: {} for path in paths}
    expression = re.compile(_expression(pattern.replace(os.sep, "/"), names))
    found = ((path, expression.fullmatch(path.replace(os.sep, "/"))) for path in paths)
    captured = {path: {name: match[f"_{names.index(name)}"] for name in names} for path, match in found if match}
    for path, values in captured.items():
        if wrong := [name for name, text in values.items() if name != "sample" and number(text) is None]:
            raise BadOption(
                f"{{{wrong[0]}}} captures {values[wrong[0]]!r} from {path}, which is not a number. "
                "Narrow the pattern, or write {sample} for a run's name."
            )
    return captured


def _expression(pattern: str, names: list[str]) -> str:
    parts, seen = [], set()
    for place, piece in enumerate(_BRACES.split(re.sub("(?<=.)/+", "/", pattern))):
        if place % 2:
            group = f"_{names.index(piece)}"
            value = "[^/]+?" if piece == "sample" else rf"[-+]?{_NUMBER}|[^/]+?"
            parts.append(f"(?P={group})" if piece in seen else f"(?P<{group}>{value})")
            seen.add(piece)
        else:
            wild = {"*": "[^/]*?", "?": "[^/]"}
            for odd, text in enumerate(_WILDCARD.split(piece)):
                parts.append(wild.get(text, text.replace("[!", "[^")) if odd % 2 else re.escape(text))
    return "".join(parts)


def number(text: str) -> float | None:
    return float(text) if re.fullmatch(rf"[-+]?(?:{_NUMBER}|\.\d+)", text) else None


def tokens(text: str) -> tuple[Token, ...]:
    """Words and numbers, so that "Run-007" and "run_7" are alike."""
    return tuple(float(digits) if digits else word.lower() for digits, word in _TOKEN.findall(text))


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts run2 before run10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]


def in_order(paths: Sequence[str]) -> list[str]:
    """0.05 comes before 0.1, unless names such as 0.1 and 0.10 show that the dot only separates."""
    keys = {path: tuple((isinstance(each, str), each) for each in tokens(path)) for path in paths}
    if len(set(keys.values())) < len(keys):
        return sorted(paths, key=natural_order)
    return sorted(paths, key=keys.__getitem__)


def varying(names: Sequence[str]) -> list[tuple[Token, ...]]:
    """Each name without the start and the end that all share: 7 for "run_7_T". A lone name keeps its last number."""
    split = [tokens(name) for name in names]
    if len(set(split)) == 1:
        return [tuple(each for each in split[0] if isinstance(each, float))[-1:] or split[0]] * len(split)
    for _ in range(2):
        shared = next((n for n, column in enumerate(zip(*split, strict=False)) if len(set(column)) > 1), None)
        start = min(map(len, split)) if shared is None else shared
        split = [each[start:][::-1] for each in split]
    return split
