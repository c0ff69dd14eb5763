import numpy as np
import pytest
import torch
from torch.nn import functional

import fourierop as fo
from fourierop.layers.modes import Modes


def test_a_matrix_for_each_mode_takes_a_derivative():
    grid = fo.Grid(x=fo.Axis(33))
    x, k = torch.tensor(grid["x"].nodes), torch.arange(6) * np.pi
    values = torch.stack([torch.cos(3 * np.pi * x), torch.sin(2 * np.pi * x)], dim=-1)[None]
    plan = Modes(["mixed"], [6], [0]).on(grid, values)
    cosines, sines = plan.analyse(values).unbind(-1)
    slopes = plan.synthesise(torch.stack([k * sines, -k * cosines], dim=-1))[0]
    torch.testing.assert_close(slopes[:, 0], 2 * np.pi * torch.cos(2 * np.pi * x), atol=1e-5, rtol=0)
    torch.testing.assert_close(slopes[:, 1], -3 * np.pi * torch.sin(3 * np.pi * x), atol=1e-5, rtol=0)


def plain(model, x):
    """The network with no folding, and with each class of channels transformed on its own."""
    v, classes = model.lift(x), model.modes.classes
    waves = [
        [torch.tensor(half) for half in np.split(model.modes.synthesis(model.grid, dim), 2, axis=1)]
        for dim in range(model.grid.ndim)
    ]

    def transformed(values, back):
        out = []
        for channel, each in enumerate(values.unbind(-1)):
            for dim, axis in enumerate(model.grid):
                synthesis, root = waves[dim][channel % classes >> dim & 1], torch.tensor(axis.weights).sqrt()
                matrix = synthesis if back else torch.linalg.pinv(root[:, None] * synthesis) * root
                each = (each.movedim(1 + dim, -1) @ matrix.T).movedim(-1, 1 + dim)
            out.append(each)
        return torch.stack(out, dim=-1)

    for layer, (spectral, pointwise) in enumerate(zip(model.spectral, model.pointwise, strict=True)):
        v = functional.gelu(v) if layer else v
        amplitudes = transformed(v, back=False)
        mixed = torch.einsum("bki,kio->bko", amplitudes.flatten(1, -2), spectral.weight).reshape(amplitudes.shape)
        v = pointwise(v) + transformed(mixed, back=True)
    return model.output(functional.gelu(model.hidden(v)))


@pytest.mark.parametrize("shape", [(11,), (9, 8), (6, 7, 5)])
def test_the_network_equals_its_plain_form(shape):
    torch.manual_seed(0)
    grid = fo.Grid(**{name: fo.Axis(n) for name, n in zip("xyz", shape, strict=False)})
    model = fo.FNO(grid, 2, 1, modes=4, width=8, depth=3, projection=8, basis="mixed").double()
    x = torch.randn(3, *shape, 2, dtype=torch.float64, requires_grad=True)
    ours, theirs = model(x), plain(model, x)
    torch.testing.assert_close(ours, theirs)
    wanted = [x, *model.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), wanted) for y in (ours, theirs)))


def test_a_width_that_the_classes_cannot_share_is_refused():
    with pytest.raises(fo.InputError, match="multiple of 4"):
        fo.FNO(fo.Grid(x=fo.Axis(8), y=fo.Axis(8)), 1, 1, modes=3, width=10, basis="mixed")
