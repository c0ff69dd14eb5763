"""An angle bracket: the dimensions with the least peak stress at equal mass.

A 3D part is clamped at its foot and loaded at the end of its arm. The model learns from the mesh and the load's
direction, and is never told the dimensions. Five of them then change, for the worse of two loads.
"""

import fourierop as fo
from fourierop.labs import shapes
from fourierop.labs.lab import Lab
from fourierop.labs.routes import Routes
from fourierop.problems import Bracket

LOADS = {"pitch": [20.0, -20.0], "yaw": [0.0, 20.0]}


def run(lab: Lab) -> None:
    routes, bracket = Routes(lab), Bracket()
    data, test = fo.generate(bracket, 200), fo.generate(bracket, 10, seed=1)
    routes.lap("solving")
    model = fo.fit(data, **lab.budget(seconds=300))
    routes.lap("training")

    start, nodes = bracket.template()
    bounds = {name: ends for name, ends in bracket.dimensions.items() if name != "reach"}
    design = fo.optimise(
        model,
        lambda v: v["stress"].max(),
        {"mesh": fo.Dimensions(start, nodes, bounds)},
        LOADS,
        constraints=lambda v: v["volume"] - start.volume,
        data=data,
        solver=bracket,
        starts=2,
        steps=60,
        rounds=2,
    )
    routes.lap("searching and checking")
    shapes.present(routes, model, test, bracket, start, design, LOADS)
    found = {name: design.values[name] for name in bounds}
    said = f"The design's dimensions, in mm: {', '.join(f'{name} {value:.1f}' for name, value in found.items())}."
    lab.figures["dimensions"] = found
    lab.say(said)
    lab.page.heading("Dimensions").text(said)
