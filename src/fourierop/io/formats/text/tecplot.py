"""Tecplot's ASCII files. Zones at one time are parts of one mesh, and zones at several times are frames."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.io.formats import meshes
from fourierop.io.formats.blocks import SHAPES, Block, joined
from fourierop.io.formats.text import headings
from fourierop.io.formats.text.solvers import Text, add_times, join_components
from fourierop.io.formats.text.table import NUMBER
from fourierop.io.stored import Contents, Stored

_QUOTED = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_RECORD = re.compile(
    r"(?im)^[ \t]*(ZONE|TITLE|VARIABLES|FILETYPE|TEXT|GEOMETRY|CUSTOMLABELS|DATASETAUXDATA|VARAUXDATA)\b"
)
_SETTING = re.compile(rf"(?i)[\s,]*(AUXDATA\s+)?([a-z][\w.]*)\s*=\s*({_QUOTED}|\([^)]*\)|[^\s,]+)")
_DATA = re.compile(r"(?m)^[ \t]*[-+]?\.?\d")
_TITLED_TIME = re.compile(rf"(?i)(?:^|(?<![a-z])(?:t|time|step|iter|iteration|frame)[\s=:_]*)({NUMBER})\s*[a-z]?s?$")
# The corners of each type of element, and its dimension.
_ELEMENTS = {"LINESEG": (2, 1), "TRIANGLE": (3, 2), "QUADRILATERAL": (4, 2), "TETRAHEDRON": (4, 3), "BRICK": (8, 3)}
_SHAPES = {1: {2: "line"}, 2: {3: "triangle", 4: "quad"}, 3: {4: "tetra", 5: "pyramid", 6: "wedge", 8: "hexahedron"}}


@dataclass
class _Zone:
    title: str
    time: float | None
    numbers: dict[str, float]
    shape: tuple[int, ...] = ()  # of an ordered zone, with I last and without the indices that have one value
    rank: int = 0
    columns: dict[int, np.ndarray] = field(default_factory=dict)
    centred: set[int] = field(default_factory=set)
    cells: np.ndarray | None = None


def recognises(head: str, path: Path) -> bool:
    variables = re.search(rf"(?im)^[ \t]*(?:TITLE\s*=\s*(?:{_QUOTED})[\s,]*)?VARIABLES\s*=", head)
    return bool(variables or re.search(r"(?im)^[ \t]*ZONE\b.*\b(?:I|N|NODES|T|F)\s*=", head) or head[:5] == "#!TDV")


def load(path: Path, renames: Mapping[str, str] | None = None) -> Contents:
    """`renames`, which the caller applies, may say which variables are coordinates."""
    with path.open("rb") as stream:
        if stream.read(5) == b"#!TDV":
            raise InputError(f"{path} is a binary Tecplot file. Write it from Tecplot as ASCII (.dat).")
    header, zones, numbers = _records(Text.of(path))
    columns = headings.parsed(header)
    if twice := [name for name in header if header.count(name) > 1]:
        raise InputError(f"{path} has two variables named {twice[0]!r}. Rename one in its VARIABLES.")
    names = [each.name for each in columns]
    renamed = {old: new for old, new in (renames or {}).items() if old in names and not {old, new} <= {*"xyz"}}
    axes = _axes(path, [renamed.get(name, name) for name in names], zones[0])
    units = {axes.get(i, each.name): each.unit for i, each in enumerate(columns) if each.unit}
    if (clock := next((i for i, axis in axes.items() if axis == "time"), None)) is not None:
        zones = [frame for zone in zones for frame in _by_time(zone, clock)]
    runs: dict[str, list[_Zone]] = {}
    for zone, label in zip(zones, _runs(path, zones, axes), strict=True):
        runs.setdefault(label, []).append(zone)
    sections = [_run(path, each, names, axes) for each in runs.values()]
    for file, (label, each) in zip(sections, runs.items(), strict=True):
        file.units, file.labels = dict(units), [label] if label else None
        for old, axis in [(names[i], axis) for i, axis in axes.items() if names[i] in renamed]:
            if file.mesh and axis != "time":
                file.add(axis, Stored.of(file.mesh.stored_points[:, "xyz".index(axis)], ("point",)))
            file.rename({axis: old})  # for the caller to find
        join_components(file)
        for name, value in (numbers | each[0].numbers).items():
            if name not in file.arrays and all(zone.numbers.get(name, value) == value for zone in each):
                file.add(name, Stored.of(value))
    return sections[0] if len(sections) == 1 else Contents("Tecplot", dict(sections[0].arrays), sections=sections)


def _records(whole: Text) -> tuple[list[str], list[_Zone], dict[str, float]]:
    """The variables' headings, the zones, and the numbers among the auxiliary data."""
    header: list[str] = []
    zones: list[_Zone] = []
    numbers: dict[str, float] = {}
    found = list(_RECORD.finditer(whole.text))
    for match, record in zip(found, whole.split([match.start() for match in found]), strict=True):
        kind, start = match[1].upper(), len(match[0])
        if kind == "ZONE":
            if not header:
                raise InputError(f'What are the columns of {whole.path}? Start it with VARIABLES = "X", "Y", "T".')
            zones.append(_zone(record, start, len(header), zones))
        elif kind == "DATASETAUXDATA":
            numbers |= _numeric({key: value for _, key, value in _SETTING.findall(record.text[start:])})
        elif listed := re.match(rf"(?i)\s*(?:TITLE\s*=\s*(?:{_QUOTED})[\s,]*)?VARIABLES\s*=", record.text):
            data = _DATA.search(record.text)
            end = data.start() if data else len(record.text)
            words = re.findall(rf"{_QUOTED}|[^\s,]+(?: ?\[[^\]]*\]| \([^)]*\))?", record.text[listed.end() : end])
            words = [_unquoted(word) for word in words]
            if header and words != header:
                raise InputError(f"Line {record.line} of {whole.path} names other variables. Split the file there.")
            header = words
            if data:  # the ZONE line may be left out
                zones.append(_zone(record, end, len(header), zones))
    if not zones:
        raise InputError(f"{whole.path} has no ZONE of values. Export it again.")
    return header, zones, numbers


def _unquoted(word: str) -> str:
    return word[1:-1].replace('\\"', '"').strip() if word[0] in "\"'" else word


def _numeric(settings: dict[str, str]) -> dict[str, float]:
    texts = {name.removeprefix("Common."): _unquoted(text) for name, text in settings.items()}
    numbers = {name: float(text) for name, text in texts.items() if re.fullmatch(NUMBER, text)}
    return {name: value for name, value in numbers.items() if not name.endswith("Var")}  # which count variables


def _listed(text: str) -> Iterator[tuple[int, str]]:
    """Each variable of "([1-3,5]=2, [4])", counted from 0, with what it is set to."""
    for ranges, value in re.findall(r"\[([^\]]*)\]\s*(?:=\s*(\w+))?", text):
        for first, last in re.findall(r"(\d{1,5})(?:\s*-\s*(\d{1,5}))?", ranges):
            yield from ((variable, value) for variable in range(int(first) - 1, int(last or first)))


def _zone(record: Text, start: int, width: int, earlier: list[_Zone]) -> _Zone:
    settings, auxiliary = {}, {}
    while match := _SETTING.match(record.text, start):
        if match[1]:
            auxiliary[match[2]] = match[3]
        else:
            settings[match[2].upper()] = match[3] if match[2].upper() == "T" else match[3].upper()
        start = match.end()
    where = f"The zone on line {record.line} of {record.path}"
    (data,) = record.split([start])
    data.text = data.text.replace(",", " ")
    title = _unquoted(settings.get("T", '""'))
    numbers = {name: value for name, value, _ in headings.noted([title], ".") if isinstance(value, float)}
    numbers |= _numeric(auxiliary)
    times = [numbers.pop(name) for name in list(numbers) if headings.axis_of(name, ()) == "time"]
    if "SOLUTIONTIME" in settings:
        times = [*Text(record.path, settings["SOLUTIONTIME"], record.line).numbers()]
    zone = _Zone(title, times[0] if times else None, numbers)

    def source(number: str) -> _Zone:
        if not 0 < int(number or len(earlier)) <= len(earlier):
            raise InputError(f"{where} shares values with a zone that is not before it. Export the whole data set.")
        return earlier[int(number or 0) - 1]

    duplicated = re.findall(r"\w+", settings.get("D", ""))  # how old files share with the zone before
    shared = dict(_listed(settings.get("VARSHARELIST", ""))) | {int(n) - 1: "" for n in duplicated if n.isdecimal()}
    zone.columns = {i: source(number).columns[i] for i, number in shared.items() if i in source(number).columns}
    located = settings.get("VARLOCATION", "")
    places = dict(_listed(located)) if "[" in located else dict(enumerate(re.findall(r"\w+", located)))
    zone.centred = {i for i, place in places.items() if place == "CELLCENTERED"}
    zone.centred |= {i for i, number in shared.items() if i in source(number).centred}
    absent = {*shared, *dict(_listed(settings.get("PASSIVEVARLIST", "")))}
    own = [i for i in range(width) if i not in absent]

    packing = settings.get("DATAPACKING", settings.get("F", ""))
    element = settings.get("ET", settings.get("ZONETYPE", "ORDERED")).removeprefix("FE")
    element = "QUADRILATERAL" if element == "ORDERED" and packing.startswith("FE") else element
    if element == "ORDERED":
        sizes = [int(settings.get(index, 1)) for index in "KJI"] if {*"IJK"} & {*settings} else []
        zone.shape = tuple(n for n in sizes or [len(data.rows(len(own)))] if n > 1)
        nodes, cells, corners = math.prod(zone.shape), math.prod(n - 1 for n in zone.shape), 0
        zone.rank = len(zone.shape)
    else:
        counts = [
            [settings[key] for key in keys if key in settings] for keys in (("NODES", "N", "I"), ("ELEMENTS", "E", "J"))
        ]
        if not all(counts) or (element not in _ELEMENTS and not element.startswith("POLY")):
            raise InputError(f"{where} needs NODES, ELEMENTS and a ZONETYPE such as FETRIANGLE. Mend that line.")
        nodes, cells = int(counts[0][0]), int(counts[1][0])
        corners, zone.rank = _ELEMENTS.get(element, (0, 0))
        if "CONNECTIVITYSHAREZONE" in settings or "FECONNECT" in duplicated:
            zone.cells, corners = source(settings.get("CONNECTIVITYSHAREZONE", "")).cells, 0

    values, lengths = data.numbers(), [cells if i in zone.centred else nodes for i in own]
    end, needed = sum(lengths), sum(lengths) + corners * cells
    faces = element.startswith("POLY") or "FACENEIGHBORCONNECTIONS" in settings  # which follow, and are not used
    if len(values) < needed or (len(values) > needed and not faces):
        raise InputError(
            f"{where} has {len(values)} numbers, but its size and {len(own)} variables call for {needed}. "
            "Check its ZONE line, or export it again, with decimal points."
        )
    if zone.centred & {*own} or (packing or _packing(data, values[:nodes], zone, len(own), where)).endswith("BLOCK"):
        zone.columns |= dict(zip(own, np.split(values[:end], np.cumsum(lengths)[:-1]), strict=False))
    else:
        zone.columns |= dict(zip(own, values[:end].reshape(nodes, len(own)).T, strict=True))
    if any(len(each) != (cells if i in zone.centred else nodes) for i, each in zone.columns.items()):
        raise InputError(f"{where} shares values with a zone of another size. Check its VARSHARELIST.")
    if corners:
        named = values[end:needed].reshape(cells, corners)
        if not ((named >= 1) & (named <= nodes) & (named == named.round())).all():
            raise InputError(f"{where} has elements whose nodes are not among 1 to {nodes}. Export it again.")
        zone.cells = named.astype(np.int64) - 1
    return zone


def _packing(data: Text, first: np.ndarray, zone: _Zone, width: int, where: str) -> str:
    """For a zone that does not say, since programs differ on the default. `first` is a variable if it is BLOCK."""
    if len(zone.shape) > 1 and zone.shape[-1] > width:
        lines = first.reshape(-1, zone.shape[-1])
        if (lines == lines[0]).all() and (np.diff(lines[0]) > 0).all():
            return "BLOCK"
    counts = [len(line.split()) for line in data.text[:100_000].strip().split("\n")]
    if width < 2 or (counts[0] > 1 and {width, 2 * width} <= {*np.cumsum(counts)}):
        return "POINT"
    raise InputError(f"{where} does not say how its values are ordered. Add DATAPACKING=POINT or BLOCK to it.")


def _axes(path: Path, names: list[str], zone: _Zone) -> dict[int, str]:
    """The variables that are coordinates or the time."""
    found: dict[str, int] = {}
    for i in sorted(zone.columns.keys() - zone.centred, key=lambda i: ("/" in names[i], i)):
        # x/c and the like are positions only among the first variables.
        axis = headings.axis_of(re.sub(r"/\w+$|\*$", "", names[i]) if i < max(zone.rank, 1) else names[i], ())
        if axis in ("x", "y", "z") or (axis == "time" and (names[i] != "t" or zone.time is None)):
            found.setdefault(axis, i)
    varying = "time" in found and np.ptp(zone.columns[found["time"]]) > 0
    if varying and 2 * len(np.unique(zone.columns[found["time"]])) > len(zone.columns[found["time"]]):
        del found["time"]  # a temperature or a thickness
        varying = False
    if len(found.keys() - {"time"}) >= max(zone.rank - varying, 1):
        return {i: axis for axis, i in found.items()}
    first = dict(enumerate("xyz"[: zone.rank]))
    if not varying and zone.shape and first.keys() <= zone.columns.keys() - zone.centred and _lines(zone, first):
        return first  # as Tecplot plots them
    raise InputError(
        f"Which of the variables {', '.join(names[:8])} of {path} are coordinates? Call them x, y and z, as in "
        f"--rename {shlex.quote(names[0] + '=x')}. A solution that was saved apart from its grid must be saved with it."
    )


def _by_time(zone: _Zone, clock: int) -> list[_Zone]:
    """A zone with the time among its variables, as one for each time."""
    if clock not in zone.columns:
        return [zone]
    times, places = np.unique(zone.columns[clock], return_inverse=True)
    if len(times) == 1:
        zone.time = times[0]
        return [zone]
    rows = np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])
    nodal = {i: values for i, values in zone.columns.items() if i not in zone.centred}
    return [
        _Zone(zone.title, time, zone.numbers, (len(each),), 1, {i: values[each] for i, values in nodal.items()})
        for time, each in zip(times, rows, strict=True)
    ]


def _runs(path: Path, zones: list[_Zone], axes: dict[int, str]) -> list[str]:
    """Each zone's run. Zones that repeat a place at one time must be told apart by their titles."""
    space = [i for i, axis in axes.items() if axis != "time"]
    places = [
        hash(tuple(each.tobytes() for each in (*map(zone.columns.get, space), zone.cells) if each is not None))
        for zone in zones
    ]

    def distinct(*keys: list) -> bool:
        return len(set(zip(places, *keys, strict=True))) == len(zones)

    times = [zone.time for zone in zones]
    if distinct(times):
        return [""] * len(zones)
    labels = [",".join(f"{name}={value:.12g}" for name, value in zone.numbers.items()) for zone in zones]
    titled = [float(match[1]) if (match := _TITLED_TIME.search(zone.title)) else None for zone in zones]
    if None not in titled and distinct(titled):
        for zone, time in zip(zones, titled, strict=True):
            zone.time = time
        return [""] * len(zones)
    if all(labels) and distinct(times, labels):
        return labels
    raise InputError(
        f"Are the zones of {path} frames or runs? Several have the same points and no time of their own. Give each "
        'frame a SOLUTIONTIME, or each run its parameters in its title, as in T="Re=100".'
    )


def _run(path: Path, zones: list[_Zone], names: list[str], axes: dict[int, str]) -> Contents:
    frames: dict[float | None, list[_Zone]] = {}
    for zone in zones:
        frames.setdefault(zone.time, []).append(zone)
    times = sorted(time for time in frames if time is not None)
    static = frames.get(None, [])
    groups = [frames[time] + static for time in times] or [static]
    blocks = [joined([_block(path, zone, names, axes, len(each) == 1) for zone in each], path) for each in groups]
    file = meshes.contents("Tecplot", path, blocks, times or [None])
    if len(times) == 1:
        add_times(file, np.array(times))
    lost = {names[i] for zone in zones for i in zone.centred if i < len(names)} - file.arrays.keys()
    file.unusable |= dict.fromkeys(lost, "values on polygons or polyhedra: export them at the nodes")
    return file


def _lines(zone: _Zone, axes: dict[int, str]) -> list[tuple[int, np.ndarray]]:
    """For I, J and K, the one axis that each runs along and its coordinates; empty if there is none."""
    lines = {}
    for i, axis in axes.items():
        x = zone.columns[i].reshape(zone.shape).T
        for index in [index for index in range(x.ndim) if np.ptp(x, axis=index).any()]:
            line = np.moveaxis(x, index, -1).reshape(-1, x.shape[index])
            if index in lines or (line != line[0]).any() or abs(np.sign(np.diff(line[0])).sum()) < line.shape[1] - 1:
                return []
            lines[index] = "xyz".index(axis), line[0]
    return [lines[index] for index in range(zone.rank)] if len(lines) == zone.rank else []


def _block(path: Path, zone: _Zone, names: list[str], axes: dict[int, str], alone: bool) -> Block:
    space = {i: axis for i, axis in axes.items() if axis != "time"}
    if missing := [names[i] for i in space if i not in zone.columns or i in zone.centred]:
        raise InputError(f"A zone of {path} lacks {missing[0]!r} at its nodes. Export every zone with its coordinates.")
    block = Block(name=zone.title.replace("/", " "))
    for i in sorted(zone.columns.keys() - axes.keys()):
        (block.cell_data if i in zone.centred else block.point_data)[names[i]] = zone.columns[i]
    if alone and zone.shape and (lines := _lines(zone, space)):
        block.lines = lines
        return block
    block.points = np.zeros((len(zone.columns[next(iter(space))]), 1 + max(map("xyz".index, space.values()))))
    for i, axis in space.items():
        block.points[:, "xyz".index(axis)] = zone.columns[i]
    # Points that are ordered by I alone may be scattered, so they are not joined.
    cells = _ordered_cells(zone.shape) if len(zone.shape) > 1 or (zone.shape and zone.centred) else zone.cells
    if cells is None:
        block.name, block.cell_data = "", {}
    else:
        block.types, block.offsets, block.nodes = _collapsed(cells, zone.rank)
    return block


def _ordered_cells(shape: tuple[int, ...]) -> np.ndarray:
    numbers = np.arange(math.prod(shape)).reshape(shape)
    corners = [
        numbers[tuple(slice(1, None) if far else slice(-1) for far in corner)].ravel()
        for corner in np.ndindex((2,) * len(shape))
    ]
    return np.stack(corners, 1)[:, [0, 1, 3, 2, 4, 5, 7, 6][: len(corners)] if len(shape) > 1 else [0, 1]]


def _collapsed(cells: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """VTK's types, offsets and nodes. A zone has one type, and writes smaller elements by repeating nodes."""
    cells = cells.copy()
    if cells.shape[1] == 8:  # a wedge may lie on one of its quadrilaterals
        for a, b, c, d, order in ((4, 5, 6, 7, [0, 1, 4, 5, 3, 2, 6, 7]), (4, 7, 5, 6, [0, 3, 4, 7, 1, 2, 5, 6])):
            lying = (cells[:, a] == cells[:, b]) & (cells[:, c] == cells[:, d]) & (cells[:, a] != cells[:, c])
            cells[lying] = cells[lying][:, order]
    kept = np.stack([(cells[:, :i] != cells[:, i : i + 1]).all(1) for i in range(cells.shape[1])], 1)
    kept[~np.isin(kept.sum(1), list(_SHAPES[rank]))] = True
    types = np.zeros(9, int)
    for size, shape in _SHAPES[rank].items():
        types[size] = SHAPES[shape][1][0]
    return types[kept.sum(1)], np.r_[0, kept.sum(1).cumsum()], cells[kept]
