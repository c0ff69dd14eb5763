"""A void in a plate: the shape with the least peak stress at equal mass.

The unit square is clamped below and pulled above. The model learns the stress from meshes alone, each with a void of
its own. A round void then changes its shape by the model's gradients, and the solver confirms the result.
"""

import fourierop as fo
from fourierop.labs import shapes
from fourierop.labs.lab import Lab
from fourierop.labs.routes import Routes
from fourierop.problems import Void


def run(lab: Lab) -> None:
    routes, plate = Routes(lab), Void()
    data, test = fo.generate(plate, 200), fo.generate(plate, 10, seed=1)
    routes.lap("solving")
    model = fo.fit(data, **lab.budget(seconds=40))
    routes.lap("training")

    start = plate.template().mesh
    design = fo.optimise(
        model,
        lambda v: v["stress"].max(),
        {"mesh": fo.Morph(start, moving="void", limit=0.1)},
        constraints=lambda v: v["volume"] - start.volume,
        data=data,
        solver=plate,
        starts=2,
        steps=80,
        rounds=2,
    )
    routes.lap("searching and checking")
    shapes.present(routes, model, test, plate, start, design)
