"""Plotly's figures, as plain dicts: its classes would take longer to check one than the model takes to answer."""

import html
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fourierop.mesh.mesh import CELLS, Mesh
from fourierop.report.meshes import polygons
from fourierop.view.quantities import Series

Json = dict[str, Any]
Range = tuple[float, float]
COLOURS = ("#1f6fb2", "#d9730d", "#2e8b57", "#a23b9d", "#8a6d1d", "#c23b3b")
_DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f0f0f0"], [0.75, "#f4a582"], [1, "#b2182b"]]
_RULE_LABEL = {"textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "top"}
_BESIDE_BAR = {"l": 0, "r": 74, "t": 0, "b": 0, "autoexpand": False}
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
        bar = {"thickness": 12, "outlinewidth": 0, "exponentformat": "e", "xpad": 4, "len": 0.8, "nticks": 6}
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
    margin = {"l": 72, "r": 16, "t": 28, "b": 42, "autoexpand": False}  # growing it would draw the figure twice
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


def _probes(points: np.ndarray) -> list[Json]:
    """Numbered pins at (probe, axis). NaN hides one."""
    pin = {"bgcolor": "white", "bordercolor": "#222", "arrowcolor": "#222", "arrowhead": 6, "arrowwidth": 1}
    return [
        pin | {"text": str(number), "ax": 12, "ay": -18, **dict(zip("xyz", point.tolist(), strict=False))}
        for number, point in enumerate(points, 1)
        if np.isfinite(point).all()
    ]


def _plane(titles: Sequence[str], points: Sequence[np.ndarray], at: np.ndarray) -> Json:
    """To scale, unless that would leave a sliver."""
    width, height = (np.ptp(line) for line in points)
    x = {"constrain": "domain", "showgrid": False}
    y = x | ({"scaleanchor": "x"} if width / 8 <= height <= 8 * width else {})
    return _layout(titles, x=x, y=y, annotations=_probes(at), margin=_BESIDE_BAR | {"l": 52, "t": 8, "b": 42})


def image(axes: Sequence[np.ndarray], values: np.ndarray, titles: Sequence[str], scale: Scale, at: np.ndarray) -> Json:
    """`values` are (x, y), and `at` holds the probes."""
    hover = {"hovertemplate": "%{z:.5g} at %{x:.4g}, %{y:.4g}<extra></extra>", "hoverongaps": False}
    trace = {"type": "heatmap", "x": axes[0], "y": axes[1], "z": values.T, **hover, **scale.keys("z")}
    return {"data": [trace], "layout": _plane(titles, axes, at)}


@lru_cache(4)
def _skin(mesh: Mesh, part: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, the number of each one's value, and the simplices that join them. Cells share no vertices."""
    corners, picks = polygons(mesh, part)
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
        at = np.c_[at, np.zeros(len(at))] if flat else at
        light = {"ambient": 1, "diffuse": 0} if flat else {"ambient": 0.75, "diffuse": 0.35}
        trace = {"type": "mesh3d", "intensity": values[picks], "flatshading": True, **scale.keys("c")}
        trace |= {"lighting": light | {"specular": 0, "fresnel": 0, "facenormalsepsilon": 0}}
        trace |= {"hovertemplate": "%{intensity:.5g} at " + where, **dict(zip("ijk", simplices.T, strict=True))}
    else:
        marker = {"color": values[picks], "size": 7 if flat else 3, "showscale": True, **scale.keys("c")}
        trace = {"type": "scatter" if flat else "scatter3d", "mode": "markers", "marker": marker}
        trace |= {"hovertemplate": "%{marker.color:.5g} at " + where}
    data = [trace | dict(zip("xyz", vertices.T, strict=False))]
    if flat and not filled:
        return {"data": data, "layout": _plane(titles, list(vertices.T), at)}
    scene: Json = {
        f"{letter}axis": {"title": {"text": text(title)}, "showspikes": False, "nticks": 5, "tickangle": 0}
        for letter, title in zip("xyz", titles, strict=False)
    }
    sides = np.ptp(vertices, axis=0) / np.linalg.norm(np.ptp(vertices, axis=0)[: mesh.dimension])
    scene |= {"aspectmode": "manual", "aspectratio": dict(zip("xyz", 1.35 * sides.clip(0.02), strict=True))}
    scene["annotations"] = _probes(at)
    if flat:
        above = {"eye": {"x": 0, "y": -1e-3, "z": 2}, "up": {"x": 0, "y": 1, "z": 0}}
        scene |= {"camera": above | {"projection": {"type": "orthographic"}}, "dragmode": "pan"}
        scene["aspectratio"] = dict(zip("xyz", 1.2 * (sides / sides.max()).clip(0.02), strict=True))
        scene["zaxis"] = {"visible": False, "range": [-1, 1]}
    else:
        scene["camera"] = {"eye": {"x": 1.1, "y": -1.8, "z": 1.1}}
    return {"data": data, "layout": _layout([], scene=scene, margin=_BESIDE_BAR)}
