"""Gmsh's .msh files, versions 2 and 4.1, as text or binary. Physical groups become boundaries and regions.

VTK has no reader for them, and meshio ignores the node numbers of a view's rows and all its steps but the last.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.io.formats import meshes
from fourierop.io.formats.blocks import Block
from fourierop.io.stored import Contents

_HEXAHEDRON = [*range(8), 8, 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15, 22, 23, 21, 24, 20, 25, 26]
_WEDGE = [*range(6), 6, 9, 7, 12, 14, 13, 8, 10, 11, 15, 17, 16]
_PYRAMID = [*range(5), 5, 8, 10, 6, 7, 9, 11, 12, 13]
_ALIKE = {15: (1, 1), 1: (3, 2), 2: (5, 3), 3: (9, 4), 4: (10, 4), 5: (12, 8), 6: (13, 6), 7: (14, 5)}
_ALIKE |= {8: (21, 3), 9: (22, 6), 10: (28, 9), 16: (23, 8)}
# For each of Gmsh's types, VTK's type and its order of the nodes.
_TYPES = {number: (kind, list(range(nodes))) for number, (kind, nodes) in _ALIKE.items()}
_TYPES |= {11: (24, [*range(8), 9, 8]), 12: (29, _HEXAHEDRON), 17: (25, _HEXAHEDRON[:20]), 13: (32, _WEDGE)}
_TYPES |= {18: (26, _WEDGE[:15]), 14: (27, _PYRAMID), 19: (27, _PYRAMID[:13])}

Elements = tuple[int, np.ndarray, np.ndarray, list[int]]  # a type, elements' numbers, their nodes, physical groups


class _Numbers:
    """The numbers of a section, in turn. `size` is the type of counts and numbering in a binary file."""

    def __init__(self, body: bytes, size: str | None) -> None:
        self.binary, self.size, self.place = size is not None, size or "", 0
        self.body = np.frombuffer(body, np.uint8) if self.binary else np.array(body.split(), float)

    def take(self, count: int, kind: str = "") -> np.ndarray:
        kind = kind or self.size or "i8"
        length = int(count) * (np.dtype(kind).itemsize if self.binary else 1)
        part, self.place = self.body[self.place : self.place + length], self.place + length
        if len(part) != length:
            raise EOFError("a section ends too soon")
        return (part.view(kind) if self.binary else part).astype(float if kind == "f8" else int)

    def rows(self, count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows of one whole number and `width` values."""
        if self.binary:
            table = np.frombuffer(self.body, [("", "i4"), ("", "f8", (width,))], count, self.place)
            return table["f0"].astype(int), table["f1"]
        table = self.take(count * (1 + width), "f8").reshape(count, -1)
        return table[:, 0].astype(int), table[:, 1:]


def load(path: Path) -> Contents:
    text = path.read_bytes()
    if not (header := re.search(rb"\$MeshFormat\s+(\S+) (\d) (\d)", text[:10_000])):
        raise InputError(f"{path} is not a Gmsh file. From Fluent, export the results as EnSight or as a table.")
    if (version := float(header[1])) != 4.1 and int(version) != 2:
        raise InputError(f"{path} has Gmsh's format {version:g}. Save it again in format 4.1 or 2.2.")
    size = f"i{header[3].decode()}" if header[2] == b"1" else None
    sections = defaultdict(list)
    for name, body in _sections(text):
        sections[name].append(body)
    labels, points, elements = (_version_2 if version < 3 else _version_4)(sections, size)
    names = re.findall(r'(\d+) (\d+) "(.*)"', b"".join(sections["PhysicalNames"]).decode(errors="replace"))
    block, numbers = _block(labels, points, elements, {(int(rank), int(tag)): name for rank, tag, name in names})
    frames: dict[int, Block] = {}
    times: dict[int, float] = {}
    for kind, known in (("NodeData", labels), ("ElementData", numbers)):
        for name, time, step, rows, values in (_view(body, size) for body in sections[kind]):
            frame = frames.setdefault(step, replace(block, point_data={}, cell_data={}))
            times[step] = max(time, times.get(step, time))
            data = frame.point_data if kind == "NodeData" else frame.cell_data
            kept = np.isin(rows, known)  # a view may cover only some, or facets too
            data.setdefault(name, np.full((len(known), values.shape[1]), np.nan))
            data[name][_places(known, rows[kept])] = values[kept]
    steps = sorted(frames)
    file = meshes.contents("Gmsh", path, [frames[step] for step in steps] or [block], [times[s] for s in steps] or [0])
    for body in sections["ElementNodeData"]:
        file.unusable[_line(body, 1).strip('"')] = "values at each element's own nodes: save the view as node data"
    return file


def _sections(text: bytes) -> Iterator[tuple[str, bytes]]:
    start, place = re.compile(rb"\$(\w+)\r?\n"), 0
    while found := start.search(text, place):
        if (end := text.find(b"$End" + found[1], found.end())) < 0:
            raise EOFError(f"the section {found[1].decode()} does not end")
        yield found[1].decode(), text[found.end() : end]
        place = end + 1


def _line(body: bytes, number: int) -> str:
    return body.split(b"\n", number + 1)[number].decode(errors="replace").strip()


def _type(number: int) -> tuple[int, list[int]]:
    if number not in _TYPES:
        raise InputError(f"Gmsh's elements of type {number} cannot be read. Mesh with elements of order 1 or 2.")
    return _TYPES[number]


def _version_2(sections: dict[str, list[bytes]], size: str | None) -> tuple[np.ndarray, np.ndarray, list[Elements]]:
    count, body = sections["Nodes"][0].split(b"\n", 1)
    labels, points = _Numbers(body, size).rows(int(count), 3)
    count, body = sections["Elements"][0].split(b"\n", 1)
    values = np.frombuffer(body, "i4", len(body) // 4).tolist() if size else list(map(int, body.split()))
    runs: list[tuple[int, int, list[list[int]]]] = []
    place = left = kind = tags = 0
    for _ in range(int(count)):
        if not size:
            number, kind, tags = values[place : (place := place + 3)]
        else:  # a header stands before each run of elements
            if not left:
                kind, left, tags = values[place : (place := place + 3)]
            number, left, place = values[place], left - 1, place + 1
        row = values[place : (place := place + tags + len(_type(kind)[1]))]
        if not runs or runs[-1][:2] != (kind, row[0] if tags else 0):
            runs.append((kind, row[0] if tags else 0, []))
        runs[-1][2].append([number, *row[tags:]])
    tables = ((kind, np.array(rows), group) for kind, group, rows in runs)
    return labels, points, [(kind, rows[:, 0], rows[:, 1:], [group] * bool(group)) for kind, rows, group in tables]


def _version_4(sections: dict[str, list[bytes]], size: str | None) -> tuple[np.ndarray, np.ndarray, list[Elements]]:
    groups = {}
    for numbers in (_Numbers(body, size) for body in sections["Entities"]):
        for rank, count in enumerate(numbers.take(4)):
            for _ in range(count):
                tag, _box = numbers.take(1, "i4")[0], numbers.take(6 if rank else 3, "f8")
                groups[rank, tag] = np.abs(numbers.take(numbers.take(1)[0], "i4")).tolist()
                numbers.take(numbers.take(1)[0] if rank else 0, "i4")
    numbers, labels, points = _Numbers(sections["Nodes"][0], size), [], []
    for _ in range(numbers.take(4)[0]):
        (rank, _, parametric), count = numbers.take(3, "i4"), numbers.take(1)[0]
        labels.append(numbers.take(count))
        width = 3 + rank * parametric
        points.append(numbers.take(count * width, "f8").reshape(count, width)[:, :3])
    numbers, elements = _Numbers(sections["Elements"][0], size), []
    for _ in range(numbers.take(4)[0]):
        (rank, tag, kind), count = numbers.take(3, "i4"), numbers.take(1)[0]
        width = 1 + len(_type(kind)[1])
        rows = numbers.take(count * width).reshape(count, width)
        elements.append((int(kind), rows[:, 0], rows[:, 1:], groups.get((rank, tag), [])))
    return np.concatenate(labels), np.concatenate(points), elements


def _places(labels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    order = np.argsort(labels, kind="stable")
    places = order[np.searchsorted(labels, wanted, sorter=order) % len(labels)]
    if (labels[places] != wanted).any():
        raise ValueError("its elements name nodes that it lacks")
    return places


def _block(
    labels: np.ndarray, points: np.ndarray, elements: list[Elements], names: dict[tuple[int, int], str]
) -> tuple[Block, np.ndarray]:
    """The elements of the highest dimension, and their numbers in the file."""
    counts = [len(numbers) for _, numbers, _, _ in elements]
    types = np.repeat([_TYPES[kind][0] for kind, *_ in elements], counts)
    sizes = np.repeat([nodes.shape[1] for _, _, nodes, _ in elements], counts)
    nodes = np.concatenate([rows[:, _TYPES[kind][1]].ravel() for kind, _, rows, _ in elements])
    block = Block(points=points, types=types, offsets=np.r_[0, np.cumsum(sizes)], nodes=_places(labels, nodes))
    ranks = block.ranks
    # Version 2 repeats an element for each of its groups.
    padded = np.full((len(sizes), sizes.max()), -1)
    padded[np.arange(sizes.max()) < sizes[:, None]] = block.nodes
    _, firsts, copies = np.unique(padded, axis=0, return_index=True, return_inverse=True)
    original = firsts[copies.ravel()]
    kept = (ranks == ranks.max()) & (original == np.arange(len(sizes)))
    members: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(len(sizes), bool))
    for (*_, groups), stop, count in zip(elements, np.cumsum(counts), counts, strict=True):
        for group in groups if count else ():
            members[int(ranks[stop - 1]), group][original[stop - count : stop]] = True
    for (rank, group), cells in members.items():
        name = names.get((rank, group), f"{('point', 'curve', 'surface', 'volume')[rank]}_{group}")
        if rank == ranks.max():
            block.regions[name] = cells[kept]
        else:
            block.boundaries[name] = np.union1d(block.boundaries.get(name, nodes[:0]), block.nodes_of(cells))
    return block.only(kept), np.concatenate([numbers for _, numbers, _, _ in elements])[kept]


def _view(body: bytes, size: str | None) -> tuple[str, float, int, np.ndarray, np.ndarray]:
    """One step of a view: its name, time and number, and its rows' labels and values."""
    tags = []
    for _ in range(3):  # of text, of real numbers and of whole ones
        count, body = body.split(b"\n", 1)
        *lines, body = body.split(b"\n", int(count))
        tags.append([line.decode(errors="replace").strip().strip('"') for line in lines])
    step, width, rows = map(int, tags[2][:3])
    return (
        [*tags[0], "values"][0],
        float(tags[1][0] if tags[1] else step),
        step,
        *_Numbers(body, size).rows(rows, width),
    )
