"""What the labs on meshes share: a part's peak stress, before and after its shape is changed."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.design.optimisation import Design
from fourierop.errors import ExtrapolationWarning
from fourierop.labs.routes import Routes
from fourierop.mesh.mesh import Mesh
from fourierop.problems.part import Part
from fourierop.report.fields import Example, comparison
from fourierop.surrogate.surrogate import Surrogate
from fourierop.text import table


def present(
    routes: Routes,
    model: Surrogate,
    test: Dataset,
    part: Part,
    start: Mesh,
    design: Design,
    loads: Mapping[str, Any] | None = None,
) -> None:
    """The `model` is judged on `test`, and the design is compared with the `start` under its `loads`."""
    lab, shape, after = routes.lab, design.values["mesh"], design.outputs["stress"]
    before = part.solve(start, {}, params=loads)["stress"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)  # a few random shapes are always the oddest yet
        guesses = model.predict(test)["stress"]
        examples = []
        for title, mesh, stress in (("The start", start, before), ("The design", shape, after)):
            worst, guess = stress.max(axis=1).argmax(), model.predict(mesh, params=loads)["stress"]
            examples.append(Example(title, mesh, {}, stress[worst], guess[worst]))
    pairs = [(guess, test.outputs["stress"][np.array([run])][0]) for run, guess in enumerate(guesses)]
    error = float(np.mean([np.linalg.norm(guess - truth) / np.linalg.norm(truth) for guess, truth in pairs]))
    peak_error = float(np.mean([abs(guess.max() / truth.max() - 1) for guess, truth in pairs]))
    parts = {
        label: {"peak": float(stress.max()), "volume": mesh.volume}
        for label, mesh, stress in (("start", start, before), ("design", shape, after))
    }
    lab.figures |= parts | {"error": error, "peak_error": peak_error, "stages": routes.seconds}

    rows = [["shape", "peak stress, by the solver", "volume"]]
    rows += [[label, f"{each['peak']:.4g}", f"{each['volume']:.5g}"] for label, each in parts.items()]
    notes = [
        f"On {len(test)} unseen shapes, the stress is off by {error:.2%} and its peak by {peak_error:.2%}.",
        f"It took: {routes.stages}.",
    ]
    change = {"change in the peak stress": f"{after.max() / before.max() - 1:+.1%}"}
    lab.page.cards(change | {"in the mass": f"{shape.volume / start.volume - 1:+.2%}", "test error": f"{error:.2%}"})
    lab.page.heading("The design").table(rows).text(*notes)
    caption = "The stress by the solver, and by the model before it was refined. Each row has its own scale."
    lab.page.picture(comparison(examples), caption)
    routes.confirm(model, design, [table(rows), *notes])
