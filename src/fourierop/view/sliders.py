"""The values that a slider can take."""

from typing import NamedTuple

import numpy as np

from fourierop.surrogate.encoder import Span

STOPS = 100  # across the trained range
BEYOND = 20  # more on each side of it
ENOUGH_FRAMES = 10


class Slider(NamedTuple):
    """`stops` are evenly spaced on the screen. `value` is the run's own; None stands for its schedule."""

    name: str
    stops: np.ndarray
    trained: tuple[float, float]
    value: float | None
    logarithmic: bool = False


def middle(span: Span) -> float:
    return float(_at(span, np.array([0.5]))[0])


def of_parameter(name: str, span: Span, value: float | None) -> Slider:
    stops = _at(span, np.arange(-BEYOND, STOPS + BEYOND + 1) / STOPS)
    stops = stops[stops > 0] if span.low > 0 else stops[stops >= 0] if span.low == 0 else stops
    if value is not None:  # it takes the place of its nearest stop, so that the slider can return to it
        stops = np.union1d(stops[~np.isclose(stops, value, 0, np.diff(stops).min() / 2)], [value])
    return Slider(name, stops, (span.low, span.high), value, span.logarithmic)


def of_time(span: Span, times: np.ndarray) -> Slider:
    """It stops at the run's `times`, and between them only if they are few."""
    stops = _at(span, np.arange(STOPS + BEYOND + 1) / STOPS)
    if len(times) >= ENOUGH_FRAMES:
        spacing = np.ptp(times) / (len(times) - 1)
        stops = stops[:: max(1, round(spacing / (stops[1] - stops[0])))]
        stops = stops[(stops < times.min() - spacing / 2) | (stops > times.max() + spacing / 2)]
    stops = stops[~np.isclose(stops[:, None], times, 0, 1e-3 * (span.high - span.low)).any(axis=1)]
    return Slider("time", np.union1d(stops, times), (span.low, span.high), float(times[-1]))


def _at(span: Span, shares: np.ndarray) -> np.ndarray:
    """The inverse of `Span.unit`, in as few digits as keep the stops apart."""
    if span.logarithmic:
        return np.array([float(f"{each:.4g}") for each in span.low * (span.high / span.low) ** shares])
    width = (span.high - span.low) or abs(span.low) or 1.0
    return np.round(span.low + width * shares, 3 - int(np.floor(np.log10(width)))) + 0.0
