import numpy as np
import pytest
from scipy.optimize import brentq

import fourierop as fo
from fourierop.problems import Heater

GRID = Heater().grid(9)


def test_without_radiation_a_mode_follows_its_schedule_exactly():
    x, y = GRID.mesh()
    mode, loads, t = np.cos(np.pi * x) * np.cos(2 * np.pi * y), np.array([3.0, 0, 8]), np.array([0, 1, 3, 3.5])
    rate, sizes = 0.004 * 5 * np.pi**2 + 0.03, [5.0]
    for load, gap in zip(loads, np.diff(t), strict=True):
        sizes.append(load / rate + (sizes[-1] - load / rate) * np.exp(-rate * gap))
    inputs = {"T": 300 + 5 * mode[None], "q": np.multiply.outer(loads, mode)[None]}
    found = Heater(radiation=0).solve(GRID, inputs, t[None])["T"][0]
    np.testing.assert_allclose(found, 300 + np.multiply.outer(sizes, mode), atol=1e-9, rtol=0)


def test_radiative_cooling_is_of_fourth_order():
    def clock(hot):  # the integral of 1 / (ε (T⁴ − 300⁴))
        return (np.log((hot - 300) / (hot + 300)) - 2 * np.arctan(hot / 300)) / (4 * 300**3 * 4e-10)

    exact = brentq(lambda hot: clock(700) - clock(hot) - 4, 301, 700, xtol=1e-13)
    inputs, power = {"T": np.full((1, 9, 9), 700.0)}, {"power": [[0.0]]}
    found = [
        Heater(convection=0, step=step).solve(GRID, inputs, [[0, 4]], power)["T"][0, 1] for step in (1 / 32, 1 / 64)
    ]
    coarse, fine = (np.abs(each - exact).max() for each in found)
    assert np.log2(coarse / fine) == pytest.approx(4, abs=0.4)
    assert fine < 1e-9


@pytest.mark.parametrize(("moving", "name"), [(False, "power"), (True, "q")])
def test_its_runs_hold_a_schedule(moving, name):
    data = fo.generate("heater", 3, 9, frames=5, moving=moving)
    assert {k: v.timing for k, v in data.schema.inputs.items()} == {name: "intervals"}


@pytest.mark.parametrize(("params", "said"), [({}, "either"), ({"power": np.ones((1, 2))}, r"need \(1, 30\)")])
def test_a_missing_or_short_schedule_is_refused(params, said):
    with pytest.raises(fo.InputError, match=said):
        Heater().solve(GRID, {"T": np.full((1, 9, 9), 300.0)}, params=params)
