"""Pictures of fields: curves in one dimension, maps in two, and slices in more."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import NullLocator
from PIL import Image

from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.report.meshes import drawings
from fourierop.report.plots import BLUE, INK, ORANGE, RED, WIDTH, canvas, png

MOST_CELLS = 256  # drawn along an axis of a map
MOST_INPUTS = 2
SKEWED, DECADES = 30, 6  # colours are logarithmic where the peak is so many times the median, and span at most this
# Margins in inches, some by the view's dimension. They are fixed, as an automatic layout triples the time.
ABOVE, BELOW, LEFT, GAP, RIGHT = 0.5, 0.5, 0.65, {1: 0.65, 2: 0.85}, {1: 0.15, 2: 0.75}
PLANES = {3: [(0, 1), (0, 2), (1, 2)], 4: [(0, 1), (2, 3)]}


class Example(NamedTuple):
    """One real field, as arrays of the grid's shape with NaN on masked cells. The `truth` may be unknown.

    Without a `guess`, the inputs are drawn alone. On a mesh, all sit on one `part` of it.
    """

    title: str
    grid: Grid
    inputs: Mapping[str, np.ndarray]
    truth: np.ndarray | None
    guess: np.ndarray | None
    places: Mapping[str, np.ndarray] | None = None  # the coordinates of scattered points
    part: str | None = None

    def outputs(self) -> dict[str, np.ndarray]:
        if self.guess is None:
            return {}
        if self.truth is None:
            return {"predicted": self.guess}
        return {"exact": self.truth, "predicted": self.guess, "difference": self.guess - self.truth}


class View(NamedTuple):
    """A line or a plane of a grid: `cut` picks it out of a field, and `where` says where it lies.

    On a mesh, `nodes` and what is cut are (shape, corner): points, lines or triangles.
    """

    names: list[str]
    nodes: list[np.ndarray]
    cut: tuple[Any, ...]
    where: str

    def shown(self, values: np.ndarray) -> np.ndarray:
        """As its artist takes them."""
        cut = values[self.cut]
        return cut.T if self.nodes[0].ndim == 1 else cut.ravel() if self.smooth else cut.mean(axis=1)

    @property
    def smooth(self) -> bool:
        """Whether colours blend between the corners. In 3D they do not, so that the facets' edges show the shape."""
        return self.nodes[0].ndim == 2 and self.cut[0].shape[1] == 3 and bool(self.names[0])


def comparison(examples: Sequence[Example]) -> bytes:
    """A PNG with a row for each example: its inputs, exact against predicted, and the difference."""
    rows = [(example, view) for example in examples for view in _views(example)]
    heights = [_height(view, example) for example, view in rows]
    with canvas(sum(heights), layout=None) as figure:
        strips = figure.subfigures(len(rows), squeeze=False, height_ratios=heights, hspace=0)[:, 0]
        for strip, (example, view) in zip(strips, rows, strict=True):
            _row(strip, view, example, _limits(view, [example]))
        return png(figure)


def animation(examples: Sequence[Example]) -> bytes:
    """A GIF of the examples' outputs on fixed scales. Only what moves is drawn again, which is ten times quicker."""
    view, frames = _views(examples[-1])[0], []
    first = examples[0]._replace(inputs={})
    with canvas(_height(view, first), layout=None) as figure:
        artists = _row(figure, view, first, _limits(view, examples))
        title = artists["title"]
        for artist in artists.values():
            artist.set_animated(True)
        surface: Any = figure.canvas
        surface.draw()
        background = surface.copy_from_bbox(figure.bbox)
        for example in examples:
            surface.restore_region(background)
            title.set_text(example.title + view.where)
            figure.draw_artist(title)
            for label, values in example.outputs().items():
                artists[label].set(**{"ydata" if len(view.names) == 1 else "array": view.shown(values)})
                figure.draw_artist(artists[label])
            frames.append(Image.fromarray(np.array(surface.buffer_rgba())[..., :3]).quantize(method=Image.Quantize(2)))
    pace = int(np.clip(4000 / len(frames), 100, 500))
    frames[0].save(stream := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:], duration=pace, loop=0)
    return stream.getvalue()


def _views(example: Example) -> list[View]:
    """Beyond two dimensions, planes through the largest error. Scattered points are seen along their third axis."""
    if isinstance(example.grid, Mesh):
        found = drawings(example.grid, example.part)
        return [View(names, list(np.moveaxis(shapes, -1, 0)), (index,), where) for names, shapes, index, where in found]
    if example.places:
        names = list(example.places)[:2]
        order = np.argsort(example.places[names[0]])
        return [View(names, [example.places[name][order] for name in names], (order,), "")]
    grid, sizes = example.grid, np.nan_to_num(np.abs([*example.outputs().values()][-1]))
    centre, views = np.unravel_index(sizes.argmax(), grid.shape), []
    for dims in PLANES.get(grid.ndim, [tuple(range(grid.ndim))]):
        index: list[Any] = list(centre)
        for dim in dims:
            index[dim] = slice(None, None, 1 if grid.ndim == 1 else -(-grid.shape[dim] // MOST_CELLS))
        cuts = [
            f", {name} = {axis.nodes[centre[d]]:.3g}" for d, (name, axis) in enumerate(grid.items()) if d not in dims
        ]
        nodes = [grid.axes[dim].nodes[index[dim]] for dim in dims]
        views.append(View([grid.names[dim] for dim in dims], nodes, tuple(index), "".join(cuts)))
    return views


def _limits(view: View, examples: Sequence[Example]) -> dict[str, Normalize]:
    """Exact and predicted share a scale, and the difference has its own around zero."""
    if not examples[0].outputs():
        return {}
    shown = {
        label: np.array([example.outputs()[label][view.cut] for example in examples]) for label in examples[0].outputs()
    }
    leading = shown.get("exact", shown["predicted"])
    field = _scale(view, np.array([leading, shown["predicted"]]) if len(view.names) == 1 else leading)
    miss = max(map(abs, _range(shown.get("difference", np.zeros(1)))))
    return {"exact": field, "predicted": field, "difference": Normalize(-miss, miss)}


def _scale(view: View, values: np.ndarray) -> Normalize:
    """Logarithmic for a map that is not negative, and most of which would otherwise take the lowest colour."""
    (low, high), positive = _range(values), values[np.isfinite(values) & (values > 0)]
    floor = high * 10.0**-DECADES
    if len(view.names) == 2 and low > -floor and positive.size and SKEWED * np.median(positive) < high:
        return LogNorm(max(floor, positive.min()), high, clip=True)
    return Normalize(low, high)


def _range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    spare = 0.0 if high > low else 0.01 * abs(low) or 1.0
    return low - spare, high + spare


def _panels(view: View, example: Example) -> tuple[int, float]:
    """Their number and their width. Exact and predicted curves share one."""
    outputs = len(example.outputs()) if example.truth is None else 1 + len(view.names)
    count = min(MOST_INPUTS, len(example.inputs)) + outputs
    return count, (WIDTH - LEFT - RIGHT[len(view.names)] - (count - 1) * GAP[len(view.names)]) / count


def _height(view: View, example: Example) -> float:
    """Of a row. A map keeps the domain's proportions, unless that is very long or thin."""
    if len(view.names) == 1:
        return ABOVE + BELOW + (1.4 if example.inputs else 2.0)
    return ABOVE + BELOW + float(np.clip(_panels(view, example)[1] * (_proportion(view) or 0.7), 0.6, 2.6))


def _proportion(view: View) -> float | None:
    width, height = (np.ptp(_range(nodes)) for nodes in view.nodes)
    return height / width if 1 / 3 < height / width < 3 else None


def _row(figure: Any, view: View, example: Example, limits: Mapping[str, Normalize]) -> dict[str, Any]:
    """Draw an example, and return the artists of its title and its outputs."""
    inputs, outputs = [*example.inputs.items()][:MOST_INPUTS], example.outputs()
    (count, width), height = _panels(view, example), _height(view, example)
    shared = count < len(inputs) + len(outputs)
    starts = LEFT + np.arange(count) * (width + GAP[len(view.names)])
    panels = [figure.add_axes((x / WIDTH, BELOW / height, width / WIDTH, 1 - (ABOVE + BELOW) / height)) for x in starts]
    for axes, (name, values) in zip(panels, inputs, strict=False):
        _field(
            axes, view, f"input {name}" if outputs else name, values, _scale(view, values[view.cut]), BLUE, "cividis"
        )
    artists = {"title": figure.text(0.005, 1 - 0.2 / height, example.title + view.where, weight="bold", size=9.5)}
    own = panels[len(inputs) :]
    for axes, (label, values) in zip(own[:shared] + own, outputs.items(), strict=True):
        colours = {"exact": (INK, "viridis"), "predicted": (ORANGE, "viridis"), "difference": (RED, "RdBu_r")}[label]
        artists[label] = _field(axes, view, label, values, limits[label], *colours)
    if shared:
        artists["predicted"].set(linestyle="--", linewidth=2)
        own[0].set_title("exact and predicted (dashed)")
    if len(view.names) == 2:
        panels[0].set_ylabel(view.names[1])
        for axes in panels[1:]:
            axes.tick_params(labelleft=False)
    return artists


def _field(axes: Any, view: View, title: str, values: np.ndarray, limits: Normalize, colour: str, colours: str) -> Any:
    logarithmic = isinstance(limits, LogNorm)
    axes.set(title=title + " (log scale)" * logarithmic, xlabel=view.names[0])
    if len(view.names) == 1:
        low, high = limits.inverse(np.array([0.0, 1.0]))
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        axes.grid()
        return axes.plot(view.nodes[0], view.shown(values), color=colour)[0]
    shown, scale = view.shown(values), {"cmap": colours, "norm": limits}
    if view.nodes[0].ndim == 2 and view.nodes[0].shape[1] > 1:
        mesh = _cells(axes, view, shown, scale)
    elif shown.ndim == 1:
        mesh = axes.scatter(*view.nodes, c=shown, s=np.clip(8000 / len(shown), 1, 30), linewidths=0, **scale)
    else:
        mesh = axes.pcolormesh(*view.nodes, shown, shading="nearest", **scale)
    axes.set(facecolor="#c9d0d8", aspect="equal" if _proportion(view) else "auto", anchor="W")
    if not view.names[0]:  # a body in 3D
        axes.set(xticks=[], yticks=[])
    bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.05, 1)), format="{x:g}" if logarithmic else None)
    bar.ax.yaxis.set_minor_locator(NullLocator())
    return mesh


def _cells(axes: Any, view: View, shown: np.ndarray, scale: dict[str, Any]) -> Any:
    shapes = np.stack(view.nodes, axis=-1)
    if view.smooth:
        corners = np.arange(len(shown)).reshape(-1, 3)
        return axes.tripcolor(*shapes.reshape(-1, 2).T, corners, shown, shading="gouraud", **scale)
    if shapes.shape[1] == 2:
        artist: Any = LineCollection(list(shapes), array=shown, linewidths=4, capstyle="round", **scale)
    else:
        edges: dict[str, Any] = (
            {"edgecolors": "face"} if view.names[0] else {"edgecolors": (0, 0, 0, min(0.4, 1500 / len(shapes)))}
        )
        artist = PolyCollection(list(shapes), array=shown, linewidths=0.25, antialiased=True, **edges, **scale)
    axes.add_collection(artist)
    axes.autoscale_view()
    return artist
