import gc

import numpy as np
import pytest

import fourierop as fo

gc.set_threshold(200_000)  # with torch loaded, the default spends much of the tests' time on collecting


@pytest.fixture(scope="session", autouse=True)
def network_by_default():
    """A Gaussian process would beat the tests' barely trained networks, and so hide them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fourierop.training.blend.BY_DEFAULT", False)
        yield


@pytest.fixture
def true_defaults(monkeypatch):
    monkeypatch.setattr("fourierop.training.blend.BY_DEFAULT", True)


@pytest.fixture(scope="session")
def tiny_fit():
    """`fit` on the CPU with a very small network. Keywords that name a field of `Recipe` go there."""

    def fit(data, *model, **options):
        chosen = {name: options.pop(name) for name in list(options) if name in fo.Recipe.__dataclass_fields__}
        recipe = fo.Recipe(**{"width": 8, "depth": 2, "modes": 3} | chosen)
        return fo.fit(data, *model, **{"steps": 3, "progress": False, "device": "cpu", "recipe": recipe} | options)

    return fit


@pytest.fixture(scope="session")
def smooth_fields():
    """Random sums of low waves that suit each axis's boundary. A seed gives the same functions on any grid."""

    def draw(grid, samples, seed=0, waves=3):
        fields = np.random.default_rng(seed).normal(size=(samples, *[waves] * grid.ndim))
        for axis in grid:
            k, x = np.arange(waves)[:, None], axis.unit
            if axis.periodic:
                basis = np.cos(2 * np.pi * ((k + 1) // 2) * x - np.pi / 2 * (k % 2))
            else:
                basis = np.sin((k + 1) * np.pi * x) if "dirichlet" in axis.ends else np.cos(k * np.pi * x)
            fields = np.tensordot(fields, basis / (k + 1), (1, 0))
        return fields.astype(np.float32)

    return draw
