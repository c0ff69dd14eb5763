"""Which run each row and each file belongs to, where a run's arrays are spread over several files."""

import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.io import coordinates, patterns
from fourierop.io.chosen import Chosen
from fourierop.io.selection import Part, Selection
from fourierop.io.stored import Contents, Stored

Keys = Sequence[Hashable]


@dataclass
class Source:
    """Files that hold the same arrays for different runs, each with its number of runs."""

    counts: dict[Contents, int]

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __str__(self) -> str:
        return next(iter(self.counts)).path + f" and the {len(self.counts) - 1} like it" * (len(self.counts) > 1)

    @property
    def rows(self) -> list[tuple[Contents, int]]:
        return [(file, row) for file, count in self.counts.items() for row in range(count)]

    def describe(self, file: Contents, row: int) -> str:
        return file.path if self.counts[file] == 1 else f"row {row + 1} of {file.path}"

    @property
    def own_labels(self) -> list[str] | None:
        """Those that the files or the pattern state."""
        found = [[file.captured["sample"]] if "sample" in file.captured else file.labels or [] for file in self.counts]
        return [*itertools.chain(*found)] if list(map(len, found)) == list(self.counts.values()) else None

    @property
    def stems(self) -> list[str]:
        """With as many folders as it takes to tell them apart."""
        paths = [Path(file.path).with_suffix("").parts for file in self.counts]
        for kept in ([-1], [-2], [-2, -1], [-3], range(-max(map(len, paths)), 0)):
            names = ["_".join(path[i].strip("*_/") for i in kept if -i <= len(path)) for path in paths]
            if len(set(names)) == len(names):
                return names
        return [Path(file.path).name for file in self.counts]

    @property
    def labels(self) -> list[str] | None:
        """A run without a label goes by its file."""
        if own := self.own_labels:
            return own
        if any(file.own for file in self.counts) or (len(self.counts) == 1 < len(self)):
            return None
        return [
            stem if count == 1 else f"{stem}_{row}"
            for stem, count in zip(self.stems, self.counts.values(), strict=True)
            for row in range(count)
        ]

    @property
    def names(self) -> list[str] | None:
        """The labels that another source can refer to."""
        return self.own_labels or (self.stems if len(self) == len(self.counts) else None)

    def columns(self, taken: Collection[str]) -> dict[str, list[str]]:
        """Each column of texts or numbers that has an entry for every run."""
        first, found = next(iter(self.counts)), {}
        for name in (*first.texts, *first.captured, *first.arrays):
            if name not in taken and name not in found and name not in ("x", "y", "z", *coordinates.TIME_NAMES):
                entries = [_column(file, name, count) for file, count in self.counts.items()]
                if all(entries):
                    found[name] = [*itertools.chain(*entries)]
        return found


def _column(file: Contents, name: str, count: int) -> list[str]:
    if len(texts := file.texts.get(name, [])) == count:
        return [Path(text).stem if Path(text).suffix[1:2].isalpha() else text for text in texts]
    stored = file.arrays.get(name)
    if not stored or stored.size != count or stored.rank > 1 or stored.dtype.kind not in "fiu":
        return []
    listed = {*(stored.axes or ())} <= {"sample"} and (count > 1 or name in file.captured)
    return [f"{value:.15g}" for value in stored.load().ravel().tolist()] if listed else []


def pair(chosen: Chosen) -> tuple[list[str] | None, list[str]]:
    """Put all files' runs in the order of the first file given. Returns their labels, and how they were paired."""
    sources = _sources(chosen)
    if not sources:
        return None, []
    first, notes = sources[0], []
    labels = first.own_labels
    for source in sources[1:]:
        order, by = _matched(first, source, chosen)
        if order is None:
            notes.append(_by_position(first, source))
            order = list(range(len(source)))
        else:
            notes.append(f"Paired {first} with {source} by {by}.")
            _reorder(chosen, source, order)
        if len(source.counts) == 1 < len(first.counts) and first.names:
            continue  # files name their runs, wherever the table stands among them
        if (names := source.names) and (not labels or (len(source.counts) > 1 and len(first.counts) == 1)):
            labels = [names[i] for i in order]
    return labels or first.labels, notes


def _sources(chosen: Chosen) -> list[Source]:
    found: list[tuple[Selection, Source]] = []
    seen: set[Contents] = set()
    fields = [field for field in chosen.fields if field.role != "mask"]
    for each in (*fields, *chosen.params, *chosen.fields[len(fields) :], *filter(None, [chosen.times])):
        is_field = each.role in ("input", "output", "trajectory")
        counts = {part.file: _count(each, part, is_field) for part in each.parts if part.file.format != "given"}
        shared = len(counts) == 1 and sum(counts.values()) == 1 and bool(found)
        if seen.isdisjoint(counts):
            lists_runs = is_field or each.role == "parameter" or (found and sum(counts.values()) == len(found[0][1]))
            if counts and lists_runs and not (shared and (not is_field or "sample" not in each.parts[0].axes)):
                found.append((each, Source(counts)))
                seen.update(counts)
        elif is_field and not (shared and "sample" not in each.parts[0].axes and each.role == "input"):
            _require_complete(each, counts, found)
    places = {file: number for number, file in enumerate(chosen.files)}
    sources = [source for _, source in found]
    if shapes := {file: len(file.points) for file in chosen.files if file.points is not None and file not in seen}:
        sources += [Source(shapes)] * (not fields)  # the shapes that a model is asked about
    most = max(map(len, sources), default=0)
    sources = [source for source in sources if len(source) > 1 or most == 1 or source.own_labels]
    return sorted(sources, key=lambda source: places[next(iter(source.counts))])


def _count(selection: Selection, part: Part, is_field: bool) -> int:
    if is_field or part.axes or selection.role == "mask":
        return part.length("sample") or 1
    shape = part.stored.shape[: -1 if selection.pick is not None else None]
    if selection.role == "time" or (part.file.labels and len(part.file.labels) in shape):
        return len(part.file.labels or [""])
    return next((n for n in shape if n > 1), 1)


def _require_complete(field: Selection, counts: dict[Contents, int], found: list[tuple[Selection, Source]]) -> None:
    """Of files that are named alike, each must hold all that the others do."""
    for other, source in found:
        odd = [file for file in (*source.counts, *counts) if (file in counts) != (file in source.counts)]
        both = next((file for file in counts if file in source.counts), None)
        for file in odd if both else ():
            words = [[each for each in patterns.tokens(f.path) if isinstance(each, str)] for f in (file, both) if f]
            if both and words[0] == words[1]:
                lacking = other if file in counts else field
                raise InputError(f"There is no {lacking.array!r} in {file.path}, though {both.path} has it.")


def _candidates(one: Source, other: Source, chosen: Chosen) -> Iterator[tuple[str, Keys, Keys, bool]]:
    """What may identify the runs on both sides, the likeliest first, and whether it is known to."""
    fields = {field.array for field in chosen.fields}
    columns = [source.columns(fields) for source in (one, other)]
    captured = [name for source in (one, other) for name in next(iter(source.counts)).captured]
    if shared := [name for name in dict.fromkeys(captured) if name in columns[0] and name in columns[1]]:
        ours, theirs = (list(zip(*(map(_rounded, each[name]) for name in shared), strict=True)) for each in columns)
        if len(set(ours)) == len(ours):
            yield ", ".join(shared), ours, theirs, True
    params = {each.array for each in chosen.params}
    names = [one.names, other.names]
    for side, (table, runs) in enumerate(((one, other), (other, one))):
        for name in next(iter(table.counts)).texts if len(runs) == len(runs.counts) else ():
            entries = [text for file in table.counts for text in file.texts.get(name, ())]
            for form in (str, lambda text: Path(text).name) if len(entries) == len(table) else ():
                keys: list[Keys] = [[*map(form, entries)], [form(file.path) for file in runs.counts]]
                yield f"the column {name!r}", keys[side], keys[1 - side], False

    def by_column(mentioned: bool) -> Iterator[tuple[str, Keys, Keys, bool]]:
        """The columns whose names the other side's labels mention, as "nu_0.1" does, or else the rest."""
        for side, each in enumerate(columns):
            if not (across := names[1 - side]):
                continue
            theirs = _keys(across)
            # A parameter's levels may be 1, 2, 3 … without being the runs' numbers.
            counting = {*theirs} <= {(float(n),) for n in range(len(across) + 2)}
            for name, entries in each.items():
                wanted = mentioned == (name.lower() in patterns.tokens(across[0]))
                if wanted and (mentioned or not (counting and name in params)):
                    pair = [_keys(entries), theirs]
                    yield f"the column {name!r}", pair[side], pair[1 - side], False

    yield from by_column(mentioned=True)
    if names[0] and names[1]:
        yield "their labels", names[0], names[1], False
        yield "their labels", _keys(names[0]), _keys(names[1]), bool(one.own_labels or other.own_labels)
    yield from by_column(mentioned=False)
    for name in (name for name in columns[0] if name in columns[1]):
        yield f"the column {name!r}", [*map(_rounded, columns[0][name])], [*map(_rounded, columns[1][name])], False


def _keys(labels: Sequence[str]) -> Keys:
    return [tuple(map(_rounded, key)) for key in patterns.varying(labels)]


def _rounded(token: patterns.Token) -> patterns.Token:
    """A file's name holds fewer digits than a table does."""
    value = patterns.number(token) if isinstance(token, str) else token
    return token if value is None else value if value.is_integer() else float(f"{value:.6g}")


def _matched(one: Source, other: Source, chosen: Chosen) -> tuple[list[int] | None, str]:
    """For each run of `one`, its place in `other`; None if nothing identifies them."""
    for by, ours, theirs, sure in _candidates(one, other, chosen):
        places, keys = {key: place for place, key in enumerate(theirs)}, set(ours)
        distinct = len(places) == len(theirs) and len(keys) == len(ours)
        if distinct and keys == places.keys():
            return [places[key] for key in ours], by
        # Keys that mostly agree are the runs' names, so the others are missing or stray.
        if 2 * len(keys & places.keys()) > min(len(keys), len(places)) and (distinct or sure):
            _refuse(one, other, ours, theirs)
    if len(one) > 1 and (names := one.names) and (others := other.names):
        if {*_keys(names)} & {*_keys(others)}:
            _refuse(one, other, _keys(names), _keys(others))
        if one.own_labels or other.own_labels:
            _refuse(one, other, names, others)
    return None, ""


def _refuse(one: Source, other: Source, ours: Keys, theirs: Keys) -> None:
    faults = []
    for source, keys, across, others in ((one, ours, other, set(theirs)), (other, theirs, one, set(ours))):
        labels, rows = source.names, source.rows
        seen: dict[Hashable, str] = {}
        named = [
            source.describe(*row)
            if source.counts[row[0]] == 1
            else f"run {labels[i]} ({source.describe(*row)})"
            if labels
            else f"{_shown(keys[i])} ({source.describe(*row)})"
            for i, row in enumerate(rows)
        ]
        if stray := [name for name, key in zip(named, keys, strict=True) if key not in others]:
            more = f" and {len(stray) - 5} more" * (len(stray) > 5)
            faults.append(f"Nothing in {across} belongs to {', '.join(stray[:5])}{more}.")
        twice = [(seen[key], name) for name, key in zip(named, keys, strict=True) if seen.setdefault(key, name) != name]
        faults += [f"{first} and {second} are the same run." for first, second in twice[:1]]
    raise InputError(f"{' '.join(faults)} Add what is missing, remove those runs, or correct their labels.")


def _shown(key: Hashable) -> str:
    return " ".join(f"{each:.15g}" if isinstance(each, float) else str(each) for each in np.array(key, object).ravel())


def _by_position(one: Source, other: Source) -> str:
    if len(one) != len(other):
        return ""  # the arrays may be schedules, and are otherwise refused for their shapes
    for source in (one, other):
        paths = [file.path for file in source.counts]
        if paths == sorted(paths) != patterns.in_order(paths) and 1 in (len(one.counts), len(other.counts)):
            raise InputError(
                "The files are in the shell's order (10 before 2), so they may not match the rows of the other file. "
                "Quote the pattern, as in 'run*.csv', to have them in numerical order."
            )
    if len(one.counts) == len(other.counts) == 1:
        return f"Paired {one} with {other} row by row, as no labels join them."
    first, last = (f"{one.describe(*one.rows[i])} with {other.describe(*other.rows[i])}" for i in (0, -1))
    return f"Paired by position, as no labels join them: {first}, and so on to {last}."


def _reorder(chosen: Chosen, source: Source, order: list[int]) -> None:
    """Each stretch of rows from one file becomes a file of its own, unless it is that whole file as it is."""
    if order == sorted(order):
        return
    rows = source.rows
    stretches = []
    for file, group in itertools.groupby((rows[i] for i in order), lambda each: each[0]):
        kept = [row for _, row in group]
        whole = kept == list(range(source.counts[file]))
        points = file.points if whole or file.points is None or len(file.points) == 1 else file.points[kept]
        stretches.append((file, file if whole else replace(file, points=points), kept))
    for selection in (*chosen.fields, *chosen.params, *filter(None, [chosen.times])):
        parts = {part.file: part for part in selection.parts if part.file in source.counts}
        loaded: dict[Contents, np.ndarray] = {}
        moved = []
        for file, stretch, kept in stretches:
            if part := parts.get(file):
                axes, shape, count = part.axes or part.stored.axes, part.stored.shape, source.counts[file]
                if stretch is not file and ("sample" in axes if axes else count in shape):
                    values = loaded[file] = loaded[file] if file in loaded else part.stored.load()
                    taken = values.take(kept, axes.index("sample") if axes else shape.index(count))
                    part = replace(part, stored=Stored.of(taken, part.stored.axes))
                moved.append(replace(part, file=stretch))
        selection.parts = [part for part in selection.parts if part.file not in parts] + moved
    chosen.files = [file for file in chosen.files if file not in source.counts] + [each for _, each, _ in stretches]
