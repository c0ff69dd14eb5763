"""What the page shows: its controls for a run, and its figures and tables for their present settings."""

import itertools
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np

from fourierop.io.writers import safe_name
from fourierop.io.writing import planned, write_files
from fourierop.mesh.mesh import Mesh
from fourierop.view import figures
from fourierop.view.figures import Json, Range, Scale, titled
from fourierop.view.quantities import Quantity, Series, nearest, quantities
from fourierop.view.viewer import Answer, Case, Viewer


@dataclass(frozen=True)
class Display:
    """The numbers of the `quantity` among `fields`, of a slice's `plane`, and of the points where it `cuts` an axis.

    `probes` are coordinates by name. `limits` hold the scale of values still.
    """

    quantity: int = 0
    plane: int = 0
    cuts: Mapping[str, int] = field(default_factory=dict)
    probes: Sequence[Mapping[str, float]] = ()
    limits: Range | None = None


def fields(viewer: Viewer) -> list[Quantity]:
    return [each for each in quantities(viewer.schema) if each.variable.support.ndim]


def controls(viewer: Viewer, case: Case) -> Json:
    grid, clock = viewer.run(case.run).grid, viewer.clock(case)
    described = [
        each._asdict() | {"stops": each.stops.tolist(), "title": titled(each.name, viewer.units.get(each.name))}
        for each in (*viewer.sliders(case), *([clock] if clock else []))
    ]
    return {
        "runs": viewer.labels,
        "clock": described.pop() | {"snaps": viewer.in_frames} if clock else None,
        "sliders": described,
        "steps": viewer.steps(case),
        "levels": viewer.levels,
        "fields": [{"name": each.name, "planes": _planes(each, grid.names)} for each in fields(viewer)],
        "axes": [] if isinstance(grid, Mesh) else [[name, axis.nodes.tolist()] for name, axis in grid.items()],
    }


def _planes(quantity: Quantity, names: Sequence[str]) -> list[Json]:
    """The ways to slice it: the axes that are drawn, and those that are cut."""
    own = quantity.variable.support.own(names)
    pairs = itertools.combinations(own, min(2, len(own)))
    return [{"drawn": pair, "cut": [name for name in own if name not in pair]} for pair in pairs]


def shown(viewer: Viewer, case: Case, display: Display) -> Json:
    """`panels` show the field, and `histories` the probes, the scalar results and the schedules over time."""
    answer, units = viewer.answer(case), viewer.units
    page: Json = {"warnings": answer.warnings, "notes": viewer.notes, "panels": [], "rows": []}
    histories: dict[str, dict[str, Series]] = {}
    for each in quantities(viewer.schema):
        if not each.variable.support.ndim:
            series, title = each.series(answer), titled(each.name, each.unit(units))
            page["rows"].append(_row(title, series, answer.frame))
            histories[title] = {"prediction": series}
    if choices := fields(viewer):
        quantity = choices[display.quantity]
        series, places = quantity.series(answer), quantity.places(answer)
        title, flat = titled(quantity.name, quantity.unit(units)), series.map(lambda v: v.reshape(len(v), -1))
        probes = [nearest(places, point) for point in display.probes]
        page |= _panels(viewer, answer, quantity, series, display, {k: v[probes] for k, v in places.items()})
        now = flat.map(lambda values: values[[answer.frame]])
        for word, extreme in (("highest", np.nanmax), ("lowest", np.nanmin)):
            ends = Series(now.prediction, truth=now.truth).map(partial(extreme, axis=1))
            ends = ends._replace(difference=None if ends.truth is None else ends.prediction - ends.truth)
            page["rows"].append(_row(f"{title}, {word}", ends, 0))
        for number, probe in enumerate(probes, 1):
            there = flat.map(partial(np.take, indices=probe, axis=1))
            where = ", ".join(f"{name} = {line[probe]:.4g}" for name, line in places.items() if np.ptp(line))
            page["rows"].append(_row(f"Probe {number}: {where}", there, answer.frame))
            histories.setdefault(f"{title} at the probes", {})[f"probe {number}"] = there
    page["histories"] = []
    if answer.times is not None and len(answer.times) > 1:
        for title, named in histories.items():
            page["histories"].append(_history(title, answer.times, named, answer, units))
        for name in (name for name in viewer.spans if name in viewer.schema.forcing):
            assert answer.run.time is not None
            schedule, step = (
                answer.run.params[name][0][: len(answer.times) + viewer.schema.history],
                np.diff(answer.times)[0],
            )
            times = answer.run.time[0, 0] + step * np.arange(len(schedule))
            title = f"{titled(name, units.get(name))}, given"
            page["histories"].append(_history(title, times, {name: Series(schedule)}, answer, units))
    return page


def _history(
    title: str, times: np.ndarray, named: Mapping[str, Series], answer: Answer, units: Mapping[str, str]
) -> Json:
    assert answer.times is not None
    figure = figures.lines(times, named, [titled("time", units.get("time")), ""])
    return {"title": title, "figure": figures.with_rules(figure, [answer.times[answer.frame]], numbered=False)}


def _row(title: str, series: Series, frame: int) -> list[str]:
    """The name, the prediction, its band, the truth and the difference."""
    value, lower, upper, truth, difference = (
        "" if each is None or np.isnan(each[frame]) else f"{each[frame]:.{digits}g}"
        for each, digits in zip(series, (5, 5, 5, 5, 2), strict=True)
    )
    return [title, value, lower and f"{lower} to {upper}", truth, difference]


def _limits(*arrays: np.ndarray | None) -> Range:
    known = [each[np.isfinite(each)] for each in arrays if each is not None]
    known = [each for each in known if each.size] or [np.zeros(1)]
    low, high = float(min(map(np.min, known))), float(max(map(np.max, known)))
    return (low, high) if low < high else (low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2)


def _panels(
    viewer: Viewer, answer: Answer, quantity: Quantity, series: Series, display: Display, at: dict[str, np.ndarray]
) -> Json:
    """All frames and slices share one scale. `drawn` and `fixed` turn a click into a probe's coordinates."""
    grid, support, fixed = answer.run.grid, quantity.variable.support, {}
    now = whole = series.map(lambda values: values[answer.frame])
    if isinstance(grid, Mesh):
        widest = np.sort(np.argsort(-np.ptp(grid.stored_points, axis=0))[: grid.dimension])
        drawn = ["xyz"[axis] for axis in widest]
    else:
        plane = _planes(quantity, grid.names)[display.plane]
        cuts = {
            name: min(display.cuts.get(name, grid[name].points // 2), grid[name].points - 1) for name in plane["cut"]
        }
        index = tuple(cuts.get(name, slice(None)) for name in support.own(grid.names))
        drawn, fixed = list(plane["drawn"]), {name: float(grid[name].nodes[cut]) for name, cut in cuts.items()}
        now = now.map(lambda values: values[index])
    marks = np.stack([at[name] for name in drawn], axis=1)
    for name, place in fixed.items():
        marks[at[name] != place] = np.nan
    titles = [titled(name, viewer.units.get(name)) for name in drawn]
    title = titled(quantity.name, quantity.unit(viewer.units))
    error = "Prediction − truth"
    if whole.truth is not None and whole.difference is not None and quantity.part != "phase":
        size = np.nansum(whole.truth.astype(float) ** 2)
        error += f": {np.sqrt(np.nansum(whole.difference.astype(float) ** 2) / size):.2%} (relative L2)" if size else ""
    panels: dict[str, Json | None]
    if len(drawn) == 1:
        limits = display.limits or _limits(*series[:4])
        x = quantity.places(answer)[drawn[0]]
        order = x.argsort()
        now, rules = now.map(lambda values: values[order]), marks[:, 0].tolist()
        line = figures.lines(x[order], {"prediction": now}, [*titles, title], limits)
        panels = {title: figures.with_rules(line, rules, numbered=True)}
        if quantity.output in viewer.solved:
            panels[error] = None
        if now.difference is not None:
            panels[error] = figures.lines(x[order], {"difference": Series(now.difference)}, [*titles, title])
    else:
        limits = display.limits or _limits(series.prediction, series.truth)
        draw: Callable[..., Json] = (
            partial(figures.surface, grid, support.part)
            if isinstance(grid, Mesh)
            else partial(figures.image, [grid[name].nodes for name in drawn])
        )
        panels = {f"Prediction: {title}": draw(now.prediction, titles, Scale(limits), marks)}
        if quantity.output in viewer.solved:  # their places stay, so that the page does not jump
            panels |= {"Truth": None, error: None}
        if now.truth is not None and now.difference is not None:
            panels["Truth"] = draw(now.truth, titles, Scale(limits), marks)
            panels[error] = draw(now.difference, titles, Scale.about_zero(now.difference), marks)
        if now.lower is not None and now.upper is not None:
            half = (now.upper - now.lower) / 2
            panels["Half the band's width"] = draw(half, titles, Scale((0, _limits(half)[1]), "Cividis"), marks)
    listed = [{"title": name, "figure": figure} for name, figure in panels.items()]
    return {"panels": listed, "limits": limits, "drawn": drawn, "fixed": fixed}


def download(viewer: Viewer, case: Case, suffix: str) -> tuple[str, bytes]:
    """A file's name and content. Outputs that need several files come as one .zip."""
    runs = viewer.runs(viewer.answer(case))
    stem = safe_name(f"prediction_{runs.label(0)}" if viewer.labels else "prediction")
    with tempfile.TemporaryDirectory() as folder:
        write_files(planned(runs, Path(folder, stem + suffix)))
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        if len(paths) == 1:
            return paths[0].name, paths[0].read_bytes()
        with zipfile.ZipFile(packed := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for path in paths:
                archive.write(path, path.relative_to(folder))
    return f"{stem}.zip", packed.getvalue()
