"""A heater: the power schedule that brings a probe to 335 K and holds it there, while no point passes 360 K.

A plate loses heat by convection and radiation, and the probe sits some way from the heater. A time stepper learns from
40 runs under random schedules. The search goes through its whole rollout, and the solver checks the result.
"""

import numpy as np

import fourierop as fo
from fourierop.errors import InputError
from fourierop.evaluation.training import account
from fourierop.labs.lab import Lab
from fourierop.labs.routes import checks
from fourierop.problems import Heater
from fourierop.report import sections
from fourierop.report.maps import maps
from fourierop.report.plots import Chart, lines
from fourierop.text import table

PROBE, TARGET, CAP, FRAMES = (0.57, 0.6), 335.0, 360.0, 30


def run(lab: Lab) -> None:
    if lab.textbook:
        raise InputError("The design labs have no textbook recipe. Leave --recipe out.")
    plate = Heater()
    data = fo.generate(plate, 40)
    model = fo.fit(data, **lab.budget(seconds=30))

    i, j = (int(np.abs(axis.nodes - at).argmin()) for axis, at in zip(data.grid, PROBE, strict=True))
    cold = np.full((1, *data.grid.shape), 300.0)
    design = fo.optimise(
        model,
        lambda v: (v["T"][:, :, i, j] - TARGET).square().mean(),
        vary={"power": fo.Free(0, plate.most_power, smoothness=0.02)},
        given={"T": cold},
        rollout=FRAMES,
        constraints=lambda v: v["T"].amax(dim=(2, 3)) - CAP,
        data=data,
        solver=plate,
        starts=2,
        steps=80,
    )

    power, solved = design.values["power"], design.outputs["T"][0]
    guess = model.rollout({"T": cold}, FRAMES, {"power": power[None]}, check=False)["T"][0]
    # For comparison, the best constant power that keeps to the cap, by the solver.
    levels = np.linspace(0, plate.most_power, 41)
    constant = {"power": np.repeat(levels[:, None], FRAMES, axis=1)}
    even = plate.solve(data.grid, {"T": cold.repeat(len(levels), 0)}, params=constant)["T"][:, 1:]
    best = np.where(even.max(axis=(1, 2, 3)) <= CAP, ((even[..., i, j] - TARGET) ** 2).mean(axis=1), np.inf).argmin()

    runs = {"design, by the solver": solved, "best constant power": even[best], "design, by the surrogate": guess}
    figures = {
        label: {"miss": float(np.sqrt(np.mean((T[:, i, j] - TARGET) ** 2))), "last": float(T[-1, i, j])}
        | {"peak": float(T.max())}
        for label, T in runs.items()
    }
    rows = [["schedule", "probe's RMS miss (K)", "probe at the end (K)", "peak (K)"]]
    rows += [[label, *(f"{value:.2f}" for value in each.values())] for label, each in figures.items()]
    lab.surrogate = design.surrogate
    lab.figures |= {"schedules": figures, "power": power.tolist(), "feasible": design.feasible}
    lab.figures |= {"disagreement": design.disagreement, "solver_calls": len(data) + design.solver_calls}
    lab.say("\n".join([*account(model.summary), table(checks(design)), table(rows)]))

    t = plate.interval * np.arange(1, FRAMES + 1)
    edges = np.column_stack([t - plate.interval, t]).ravel()
    powers = {"design": (edges, power.repeat(2)), "best constant power": (edges[[0, -1]], [levels[best]] * 2)}
    probes = {label: (t, T[:, i, j]) for label, T in runs.items()} | {"target": (t, 0 * t + TARGET)}
    peaks = {label: (t, T.max(axis=(1, 2))) for label, T in runs.items()} | {"cap": (t, 0 * t + CAP)}
    charts = {"Power (K/s)": powers, "Probe (K)": probes, "Hottest point (K)": peaks}
    lab.page.heading("The design").table(rows)
    image = lines(*(Chart(title, "t (s)", series, log=False) for title, series in charts.items()))
    lab.page.picture(image, "The designed schedule, and what it does.")
    image = maps(
        data.grid, {"solver (K)": solved[-1], "surrogate (K)": guess[-1]}, {"difference": (guess - solved)[-1]}
    )
    lab.page.picture(image, "The plate at the end.")
    lab.page.heading("The solver's checks").table(checks(design))
    lab.page.heading("Training").text(*account(model.summary))
    sections.training(lab.page, {"model": model.summary})
