"""A plate under a heater whose power changes in time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.fft import dctn, idctn

from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.problems.builtin import BuiltIn, as_floats, as_times
from fourierop.problems.exponential import Equation, integrate
from fourierop.problems.problem import Arrays, Case
from fourierop.problems.square import square_symmetries

AMBIENT, CHIP, WIDTH = 300.0, (0.4, 0.6), 0.1


@dataclass(kw_only=True)
class Heater(BuiltIn):
    """T_t = κ∇²T + q − h (T − 300) − ε (T⁴ − 300⁴) on the unit square with insulated edges, in kelvin and seconds.

    κ, h and ε are the `diffusivity`, `convection` and `radiation`. The source q is a Gaussian spot. Its peak, up to
    `most_power` K/s, is held for one to eight intervals at a time. The spot stays at (0.4, 0.6) and its peak is the
    schedule `power`; or it is `moving`, and the schedule is the field `q`. Each value acts from its frame to the next.
    A plate starts at 300 K or a little warmer. Cosine collocation, which needs about 16 points for the spot, and
    exponential steps of fourth order, no longer than `step`.
    """

    moving: bool = False
    frames: int = 31
    interval: float = 1.0
    most_power: float = 40.0
    diffusivity: float = 0.004
    convection: float = 0.03
    radiation: float = 4e-10
    step: float = 0.5

    least: ClassVar[Mapping[str, float]] = {"frames": 3, "convection": 0, "radiation": 0}
    points = 24
    trajectory = True

    def grid(self, points: int) -> Grid:
        return Grid(x=Axis(points, boundary="neumann"), y=Axis(points, boundary="neumann"))

    def draw(self, grid: Grid, rng: np.random.Generator) -> Case:
        t, count = self.interval * np.arange(self.frames), self.frames - 1
        start = AMBIENT + 30 * rng.random() ** 3 * _spot(grid, rng.random(), rng.random(), width=0.3)
        power = np.repeat(rng.uniform(-0.1, 1.1, count).clip(0, 1), rng.integers(1, 9, count))[:count] * self.most_power
        if not self.moving:
            return Case({"T": start}, t, {"power": power})
        path = 0.5 + 0.3 * np.sin(rng.uniform(0.1, 0.4, (2, 1)) * t[:-1] + rng.uniform(0, 2 * np.pi, (2, 1)))
        return Case({"T": start, "q": power[:, None, None] * _spot(grid, *path[..., None, None])}, t)

    def symmetries(self, grid: Grid) -> tuple[str, ...]:
        return square_symmetries(grid) if self.moving else ()

    def memory(self, grid: Grid) -> int:
        return 8 * grid.size * (32 + 3 * self.frames)

    def solve(
        self, grid: Grid, inputs: Mapping[str, Any], time: Any = None, params: Mapping[str, Any] | None = None
    ) -> Arrays:
        """It takes either `q`, (sample or 1, interval, *points), or `power`, (sample or 1, interval)."""
        (start,) = self._fields(grid, {name: values for name, values in inputs.items() if name != "q"}, "T")
        times, _ = as_times(self.interval * np.arange(self.frames)[None] if time is None else time, len(start))
        source = _source(grid, inputs, params or {}, *times.shape)
        kx, ky = np.ix_(*(math.pi * np.arange(points) for points in grid.shape))
        decay = -(self.diffusivity * (kx**2 + ky**2) + self.convection)[None]
        frames, modes = [start], _analysed(start - AMBIENT)
        for q, gap in zip(source.swapaxes(0, 1), np.diff(times).T, strict=False):

            def heating(modes: np.ndarray, q: np.ndarray = q) -> np.ndarray:
                return _analysed(q - self.radiation * (_temperature(modes) ** 4 - AMBIENT**4))

            (modes,) = integrate(Equation(decay, heating), modes, gap[:, None], self.step)
            frames.append(_temperature(modes))
        return {"T": np.stack(frames, axis=1)}


def _source(grid: Grid, inputs: Mapping[str, Any], params: Mapping[str, Any], samples: int, frames: int) -> np.ndarray:
    if set(params) != (set() if "q" in inputs else {"power"}):
        raise InputError("Give the heater either the input 'q' or the parameter 'power', and no other parameter.")
    name, points = ("q", grid.shape) if "q" in inputs else ("power", ())
    values = as_floats(name, {**inputs, **params}[name])
    if values.shape not in [(n, k, *points) for n in (1, samples) for k in (frames - 1, frames)]:
        raise InputError(f"{name!r} has shape {values.shape}, and these times need {(samples, frames - 1, *points)}.")
    if not np.isfinite(values).all():
        raise InputError(f"{name!r} holds NaN or infinity.")
    return values if points else values[..., None, None] * _spot(grid, *CHIP)


def _spot(grid: Grid, x: Any, y: Any, width: float = WIDTH) -> np.ndarray:
    along, across = grid.mesh()
    return np.exp(-((along - x) ** 2 + (across - y) ** 2) / (2 * width**2))


def _analysed(values: np.ndarray) -> np.ndarray:
    return dctn(values, 1, axes=(1, 2))


def _temperature(modes: np.ndarray) -> np.ndarray:
    return AMBIENT + idctn(modes, 1, axes=(1, 2))
