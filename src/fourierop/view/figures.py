"""Plotly's figures, as plain dicts: its classes would take longer to check one than the model takes to answer."""

import html
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fourierop.mesh.mesh import CELLS, Mesh
from fourierop.report.meshes import _shapes
from fourierop.view.quantities import Series

Json = dict[str, Any]
Range = tuple[float, float]
COLOURS = ("#1f6fb2", "#d9730d", "#2e8b57", "#a23b9d", "#8a6d1d", "#c23b3b")
_DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f0f0f0"], [0.75, "#f4a582"], [1, "#b2182b"]]
_FRAME = {"showline": True, "linecolor": "#9aa3ad", "ticks": "outside", "zeroline": False, "exponentformat": "e"}


class Scale(NamedTuple):
    """Of colours."""

    limits: Range
    colours: str | list[Any] = "Viridis"

    @classmethod
    def about_zero(cls, values: np.ndarray) -> "Scale":
        most = float(np.nanmax(np.abs(values), initial=0)) or 1.0
        return cls((-most, most), _DIVERGING)

    def keys(self, letter: str) -> Json:
        bar = {"thickness": 12, "outlinewidth": 0, "exponentformat": "e", "xpad": 4, "len": 0.9}
        low, high = self.limits
        return {f"{letter}min": low, f"{letter}max": high, "colorscale": self.colours, "colorbar": bar}


def text(name: str) -> str:
    """Plotly would read tags and %{templates} in it."""
    return html.escape(name, quote=False).replace("%", "&#37;")


def titled(name: str, unit: str | None) -> str:
    return f"{name} [{unit}]" if unit else name


def _layout(titles: Sequence[str], **more: Any) -> Json:
    axes = {
        f"{letter}axis": _FRAME | {"title": {"text": text(title), "standoff": 6}} | more.pop(letter, {})
        for letter, title in zip("xy", titles, strict=False)
    }
    margin = {"l": 62, "r": 16, "t": 28, "b": 42}
    return {"margin": margin, "font": {"family": "system-ui, sans-serif"}, "showlegend": False, **axes, **more}


def lines(x: np.ndarray, named: Mapping[str, Series], titles: Sequence[str], limits: Range | None = None) -> Json:
    """Each with its band, and with its truth dashed."""
    data: list[Json] = []
    for number, (name, series) in enumerate(named.items()):
        colour, base = COLOURS[number % len(COLOURS)], {"type": "scatter", "mode": "lines", "x": x}
        if series.lower is not None:
            edge = base | {"line": {"width": 0}, "hoverinfo": "skip", "showlegend": False}
            band = {"fill": "tonexty", "fillcolor": f"{colour}33", "name": "band", "showlegend": len(named) == 1}
            data += [edge | {"y": series.lower}, edge | band | {"y": series.upper}]
        data.append(base | {"y": series.prediction, "name": text(name), "line": {"color": colour}})
        if series.truth is not None:
            line = {"color": "#222" if len(named) == 1 else colour, "dash": "dash", "width": 1.5}
            data.append(base | {"y": series.truth, "name": "truth", "line": line, "showlegend": not number})
    y = {} if limits is None else {"range": [limits[0] - (pad := 0.05 * np.ptp(limits)), limits[1] + pad]}
    legend = {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"}
    return {"data": data, "layout": _layout(titles, y=y, hovermode="x", showlegend=len(data) > 1, legend=legend)}


def with_rules(figure: Json, places: Sequence[float], numbered: bool) -> Json:
    """Upright lines, which mark probes or the present time."""
    rule = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": "#667", "width": 1, "dash": "dot"}}
    figure["layout"]["shapes"] = [
        rule | {"x0": x, "x1": x, "label": {"text": f" {number}" * numbered, **_RULE_LABEL}}
        for number, x in enumerate(places, 1)
    ]
    return figure


_RULE_LABEL = {"textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "top"}


def _probes(points: np.ndarray) -> Json:
    """Numbered marks at (probe, axis). NaN hides one."""
    marker = {"color": "white", "size": 17 if points.shape[1] == 2 else 11, "line": {"color": "black", "width": 1}}
    return {
        "type": "scatter" if points.shape[1] == 2 else "scatter3d",
        "mode": "markers+text",
        "marker": marker,
        "text": [str(number + 1) for number in range(len(points))],
        "textposition": "middle center" if points.shape[1] == 2 else "top center",
        "textfont": {"color": "black"},
        "hoverinfo": "skip",
        **dict(zip("xyz", points.T, strict=False)),
    }


def _plane(titles: Sequence[str], points: Sequence[np.ndarray]) -> Json:
    """To scale, unless that would leave a sliver."""
    width, height = (np.ptp(line) for line in points)
    x = {"constrain": "domain", "showgrid": False}
    return _layout(titles, x=x, y=x | ({"scaleanchor": "x"} if width / 8 <= height <= 8 * width else {}))


def image(axes: Sequence[np.ndarray], values: np.ndarray, titles: Sequence[str], scale: Scale, at: np.ndarray) -> Json:
    """`values` are (x, y), and `at` holds the probes."""
    hover = {"hovertemplate": "%{z:.5g} at %{x:.4g}, %{y:.4g}<extra></extra>", "hoverongaps": False}
    trace = {"type": "heatmap", "x": axes[0], "y": axes[1], "z": values.T, **hover, **scale.keys("z")}
    layout = _plane(titles, axes)
    for letter, line in zip("xy", axes, strict=True):  # or the probes' marks would widen it
        ends = [1.5 * line[0] - 0.5 * line[1], 1.5 * line[-1] - 0.5 * line[-2]] if len(line) > 1 else None
        layout[f"{letter}axis"]["range"] = ends
    return {"data": [trace, *[_probes(at)] * bool(len(at))], "layout": layout}


@lru_cache(4)
def _skin(mesh: Mesh, part: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, the number of each one's value, and the simplices that join them. Cells share no vertices."""
    corners, picks = _shapes(mesh, part)
    vertices, picks = corners.reshape(-1, mesh.dimension), np.broadcast_to(picks, corners.shape[:2]).ravel()
    if part == CELLS:
        return vertices, picks, np.arange(len(picks)).reshape(corners.shape[:2])
    picks, first, joined = np.unique(picks, return_index=True, return_inverse=True)
    return vertices[first], picks, joined.reshape(corners.shape[:2])


def surface(
    mesh: Mesh, part: str | None, values: np.ndarray, titles: Sequence[str], scale: Scale, at: np.ndarray
) -> Json:
    """A mesh in a plane, or the skin of one in space. Clouds and curves are drawn as dots."""
    vertices, picks, simplices = _skin(mesh, part)
    flat, filled = mesh.dimension == 2, simplices.shape[1] == 3
    where = "%{x:.4g}, %{y:.4g}" + ", %{z:.4g}" * (not flat) + "<extra></extra>"
    if filled:  # only a scene can colour triangles, so a flat mesh is one that is seen from above
        vertices = np.c_[vertices, np.zeros(len(vertices))] if flat else vertices
        at = np.c_[at, np.full(len(at), 0.1)] if flat else at
        light = {"ambient": 1, "diffuse": 0} if flat else {"ambient": 0.75, "diffuse": 0.35}
        trace = {"type": "mesh3d", "intensity": values[picks], "flatshading": True, **scale.keys("c")}
        trace |= {"lighting": light | {"specular": 0, "fresnel": 0, "facenormalsepsilon": 0}}
        trace |= {"hovertemplate": "%{intensity:.5g} at " + where, **dict(zip("ijk", simplices.T, strict=True))}
    else:
        marker = {"color": values[picks], "size": 7 if flat else 3, "showscale": True, **scale.keys("c")}
        trace = {"type": "scatter" if flat else "scatter3d", "mode": "markers", "marker": marker}
        trace |= {"hovertemplate": "%{marker.color:.5g} at " + where}
    data = [trace | dict(zip("xyz", vertices.T, strict=False)), *[_probes(at)] * bool(len(at))]
    if flat and not filled:
        return {"data": data, "layout": _plane(titles, list(vertices.T))}
    scene: Json = {
        f"{letter}axis": {"title": {"text": text(title)}, "showspikes": False, "nticks": 5, "tickfont": {"size": 11}}
        for letter, title in zip("xyz", titles, strict=False)
    }
    sides = np.ptp(vertices, axis=0) / np.linalg.norm(np.ptp(vertices, axis=0)[: mesh.dimension])
    scene |= {"aspectmode": "manual", "aspectratio": dict(zip("xyz", 1.5 * sides.clip(0.02), strict=True))}
    if flat:
        above = {"eye": {"x": 0, "y": -1e-3, "z": 2}, "up": {"x": 0, "y": 1, "z": 0}}
        scene |= {"camera": above | {"projection": {"type": "orthographic"}}, "dragmode": "pan"}
        scene["aspectratio"] = dict(zip("xyz", 1.35 * (sides / sides.max()).clip(0.02), strict=True))
        scene["zaxis"] = {"visible": False, "range": [-1, 1]}
    else:
        scene["camera"] = {"eye": {"x": 1.1, "y": -1.8, "z": 1.1}}
    return {"data": data, "layout": _layout([], scene=scene, margin={"l": 0, "r": 0, "t": 0, "b": 0})}
