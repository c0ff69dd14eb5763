"""Field reports of Abaqus/CAE, annotated or as CSV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.io.formats.text import delimited, headings
from fourierop.io.formats.text.solvers import Text, at_points, join_components
from fourierop.io.formats.text.table import NUMBER
from fourierop.io.stored import Contents

_KIND = "Abaqus report"
_KEY = re.compile(r"(?<!\S)(?:Node|Element|Elem|Label|Int|Integration|Pt|Point|Face|ID)(?!\S)")
# Lines of headings, each group closed by a rule. A table that is too wide for the page has several groups.
_HEADINGS = re.compile(
    r"(?m)^[ \t]*(?:Node|Element)\b.*\n(?:\s*[A-Za-z@(].*\n){0,3}?\s*-{10,}[ \t]*\n"
    r"(?:(?:\s*[A-Za-z@(].*\n){1,3}?[ \t]*-{10,}[ \t]*\n)*"
)
_END = re.compile(r"(?m)^[ \t]*(?:Minimum|Maximum|Total|Field Output|Source|ODB:|Step:|Frame:|Loc |\*{5})")
_CONTEXT = re.compile(r"(?m)^[ \t]*(ODB|Step|Frame|Loc \d+|Field Output reported.* for (?:part|region)) ?:(.*)")
_CSV = re.compile(r"(?im)^(?=.*\bODB Name\b)(?=.*\bStep\b).*\bFrame\b")
_WORDS = ["odb name", "step", "frame", "section point", "part instance name"]
_LABELS = {"node label": "Node", "element label": "Element", "intpt": "Int", "integration point": "Int"}


@dataclass
class _Rows:
    """One table. Its index says where each row lies: the part, then a node, an element, or a point of one."""

    job: str
    step: str
    frame: str
    values: pd.DataFrame


def recognises(head: str, path: Path) -> bool:
    return bool(re.search(r"(?m)^[ \t]*Field Output Report\b|@Loc \d+\s+-{10}", head) or _CSV.search(head))


def load(path: Path) -> Contents:
    whole = Text.of(path)
    jobs: dict[str, list[_Rows]] = {}
    for rows in _separated(path) if _CSV.search(whole.text[:10_000]) else _annotated(whole):
        jobs.setdefault(rows.job, []).append(rows)
    if not jobs:
        raise InputError(f"{path} has no table of nodes or elements. Write it again with Report > Field Output.")
    sections = [_job(path, tables) for tables in jobs.values()]
    if len(sections) == 1:
        return sections[0]
    stems = [PureWindowsPath(job).stem for job in jobs]
    for file, label in zip(sections, stems if len(set(stems)) == len(stems) else jobs, strict=True):
        file.labels = [label]
    return Contents(_KIND, dict(sections[0].arrays), sections=sections)


def _annotated(whole: Text) -> Iterator[_Rows]:
    found = list(_HEADINGS.finditer(whole.text))
    parts = whole.split([0, *(place for match in found for place in match.span())])
    context: dict[str, str] = {}
    for above, heading, below in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        for key, text in _CONTEXT.findall(above.text):
            # A region is a part's name, a dot and a section or material.
            context[key.split()[0] if key[0:3] != "Loc" else key] = text.split(".")[0] if "region" in key else text
        keys, names = _columns(heading, context)
        end = _END.search(below.text)
        data = Text(whole.path, below.text[: end.start() if end else None].replace("NoValue", "nan"), below.line)
        rows = data.rows(len(keys) + len(names))
        labels = rows[:, : len(keys)]
        if (labels != labels.round()).any():
            raise InputError(f"The table on line {heading.line} of {whole.path} has labels that are not whole numbers.")
        job, step, frame, part = (" ".join(context.get(key, "").split()) for key in ("ODB", "Step", "Frame", "Field"))
        index = _index([part] * len(rows), dict(zip(keys, labels.T, strict=True)))
        yield _Rows(job, step, frame, pd.DataFrame(rows[:, len(keys) :], index, names))


def _columns(heading: Text, context: dict[str, str]) -> tuple[list[str], list[str]]:
    """The names of the columns that label a row, and of those that hold values."""
    keys = re.findall(r"\b(Node|Element|Int|Face)(?:egration)?(?!\S)", heading.text.split("\n")[0])
    columns: list[tuple[str, str]] = []
    for group in re.split(r"(?m)^\s*-{10,}\s*$", heading.text)[:-1]:
        lines = [_KEY.sub(lambda word: " " * len(word[0]), line).rstrip() for line in group.split("\n")]
        places = [match for line in lines for match in re.finditer(r"@(Loc \d+)", line)]
        lines = [line for line in lines if line and "@Loc" not in line]
        names = re.split(r"\s{2,}|\t", lines[0].strip()) if lines else []
        if places and (len(names) != len(places) or len(lines) > 1):  # long names touch, or go on below
            ends = pairwise([0, *(match.end() for match in places)])
            names = [" ".join(" ".join(line[start:end] for line in lines).split()) for start, end in ends]
            if not all(names) or max(map(len, lines)) != places[-1].end():
                raise InputError(
                    f"The headings on line {heading.line} of {heading.path} are not above their columns. "
                    "Write the report again, and keep its spaces."
                )
        columns += zip(names, [match[1] for match in places] or [""] * len(names), strict=True)
    # A shell has each value at several section points, such as SNEG and SPOS.
    names = [name for name, _ in columns]
    sides = {place: re.search(r"\bS(?:NEG|POS)\b|$", context.get(place, "")) for _, place in columns}
    marks = {place: (side and side[0]) or place.replace(" ", "") for place, side in sides.items()}
    return keys, [f"{marks[place]}/{name}" if names.count(name) > 1 else name for name, place in columns]


def _index(parts: list[str] | np.ndarray, keys: dict[str, np.ndarray]) -> pd.MultiIndex:
    keys = {"Node": keys["Node"]} if "Node" in keys else keys
    return pd.MultiIndex.from_arrays([parts, *keys.values()], names=["Part", *keys])


def _separated(path: Path) -> Iterator[_Rows]:
    table = delimited.read(path)
    header = {name.strip(): column for column, name in enumerate(table.header or []) if name.strip()}
    texts, labels, numbers = pd.DataFrame("", table.frame.index, _WORDS), {}, {}
    for name, column in header.items():
        cells, word = table.frame[column], name.lower()
        if word in _WORDS:
            texts[word] = cells.astype(object).fillna("").astype(str).str.strip()
        elif word not in ("section name", "material name"):
            table.frame[column] = cells.replace(r"^\s*NoValue\s*$", np.nan, regex=True)
            try:
                numbers[name] = table.numbers(column)
            except InputError as error:
                raise InputError(f"The column {name!r} of {path} holds {error}.") from None
            if word in _LABELS:
                labels[_LABELS[word]] = numbers.pop(name)
    if not labels:
        raise InputError(f"{path} has no column Node Label or Element Label. Write the report again.")
    if len(stray := texts.index[texts["frame"] == ""]):
        raise InputError(f"Line {stray[0]} of {path} belongs to no frame. Remove it.")
    values = pd.DataFrame(numbers, _index(texts["part instance name"].to_numpy(), labels))
    shell = texts["section point"].nunique() > 1
    for (job, step, frame, side), rows in texts.groupby(_WORDS[:4], sort=False).indices.items():
        mark = re.sub(r"\W.*", "", side) if re.match("SNEG|SPOS", side) else re.sub(r"[^\w.-]+", "", side)
        marked = {name: f"{mark}/{name}" for name in numbers if shell and mark and not headings.axis_of(name, ())}
        yield _Rows(job, step, frame, values.iloc[rows].rename(columns=marked))


def _job(path: Path, tables: list[_Rows]) -> Contents:
    """The values at nodes, or else at one kind of place in the elements, whichever has coordinates."""
    kinds = {tuple(each.values.index.names) for each in tables if _coordinates(each.values)}
    if not kinds:
        names = ", ".join(dict.fromkeys(name for each in tables for name in each.values))
        raise InputError(
            f"Where do the values of {path} lie? It has {names} by label, and no coordinates. Request COORD as field "
            "output and add it to the report, or write the report as CSV, which has X, Y and Z."
        )
    kind = min(kinds, key=lambda names: ("Node" not in names, names))
    frames: dict[tuple[str, str], pd.DataFrame] = {}
    for each in [each for each in tables if tuple(each.values.index.names) == kind]:
        # A node is listed once for each element or region that it belongs to.
        new, old = each.values.groupby(level=kind).mean(), frames.get((each.step, each.frame))
        frames[each.step, each.frame] = new if old is None else _merged(path, old, new)
    times = _times(path, list(frames))
    ordered = [frames[key] for key in times.values()] or [*frames.values()]
    located = next(frame for frame in (*ordered, *frames.values()) if _coordinates(frame))
    axes, index = _coordinates(located), located.index
    for frame in ordered:
        if len(stray := frame.index.difference(located.dropna(subset=list(axes.values())).index)):
            raise InputError(
                f"{path} has no coordinates for {kind[1].lower()} {stray[0][1]:.0f}. Report COORD for the same set."
            )
    fields = {}
    for name in dict.fromkeys(name for frame in ordered for name in frame if name not in axes.values()):
        gap = np.full(len(index), np.nan)
        fields[name] = np.stack([frame[name].reindex(index) if name in frame else gap for frame in ordered])
    file = at_points(_KIND, {axis: located[name].to_numpy() for axis, name in axes.items()}, fields, np.array([*times]))
    join_components(file)
    others = {name for each in tables for name in each.values if not file.find(name) and name not in axes.values()}
    file.unusable |= dict.fromkeys(others, "values at other places than its coordinates: report them at Unique Nodal")
    return file


def _coordinates(values: pd.DataFrame) -> dict[str, str]:
    """The column of each axis. X, Y and Z come before COORD, which moves with the nodes."""
    names = sorted(values.columns, key=len, reverse=True)
    found = {headings.axis_of(name.rpartition("/")[2], ()): name for name in names}
    return {axis: found[axis] for axis in "xyz" if axis in found}


def _merged(path: Path, old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Tables of one frame hold other columns, or other regions, which meet at some nodes."""
    shared = old.columns.intersection(new.columns)
    if len(shared) and old.index.equals(new.index) and (old[shared] - new[shared]).abs().max().max() > 0:
        raise InputError(
            f"{path} reports one frame twice, with other values. Write it again with Append to file turned off."
        )
    return pd.concat([old, new]).groupby(level=old.index.names).mean()


def _times(path: Path, frames: list[tuple[str, str]]) -> dict[float, tuple[str, str]]:
    """The frames in order of time. Each step's time runs on from the last reported frame of the step before."""
    steps: dict[str, dict[float, str]] = {}
    for step, frame in frames:
        if match := re.search(rf"Step Time\s*=\s*({NUMBER})", frame):
            steps.setdefault(step, {})[float(match[1])] = frame
        elif len(frames) > 1:
            raise InputError(f"The frame {frame!r} of {path} has no step time. Write a report for each such frame.")
    times: dict[float, tuple[str, str]] = {}
    for step, each in steps.items():
        start = max(times, default=0.0)
        for time in sorted(each):
            times.setdefault(start + time, (step, each[time]))
    return times
