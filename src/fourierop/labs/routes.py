"""What the design labs share: two routes to a design, side by side."""

import time
from collections.abc import Mapping

from fourierop.design.optimisation import Design
from fourierop.errors import InputError
from fourierop.evaluation.training import account
from fourierop.labs.direct import Direct
from fourierop.labs.lab import Lab
from fourierop.report import sections
from fourierop.surrogate.surrogate import Surrogate
from fourierop.text import table


def checks(design: Design) -> list[list[str]]:
    """A table of the designs that the solver checked."""
    return [["check", "by the surrogate", "by the solver", "their outputs differ by"]] + [
        [str(n), f"{each.predicted:.4g}", f"{each.solved:.4g}", f"{each.disagreement:.2%}"]
        for n, each in enumerate(design.rounds, 1)
    ]


class Routes:
    """Made when the surrogate's route begins. `lap` ends each of its stages."""

    def __init__(self, lab: Lab) -> None:
        if lab.textbook:
            raise InputError("The design labs have no textbook recipe. Leave --recipe out.")
        self.lab, self.seconds, self._since = lab, dict[str, float](), time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._since = now - self._since, now

    @property
    def stages(self) -> str:
        return ", ".join(f"{stage} {spent:.1f} s" for stage, spent in self.seconds.items())

    def present(self, objective: str, design: Design, runs: int, direct: Direct, more: Mapping[str, float]) -> None:
        """`runs` were solved for training. `more` holds the objective of designs to compare with."""
        lab, calls, seconds = self.lab, runs + design.solver_calls, sum(self.seconds.values())
        ours = {"objective": design.solved, "solver_calls": calls, "seconds": seconds, "stages": self.seconds}
        theirs = {key: getattr(direct, key) for key in ("objective", "solver_calls", "seconds")}
        lab.figures |= {"surrogate": ours, "direct": theirs, "compared": dict(more)}

        routes = [
            ["route", f"{objective}, by the solver", "solver calls", "seconds"],
            ["through the surrogate", f"{design.solved:.4g}", f"{runs} + {design.solver_calls}", f"{seconds:.1f}"],
            ["on the solver itself", f"{direct.objective:.4g}", str(direct.solver_calls), f"{direct.seconds:.1f}"],
            *([label, f"{value:.4g}", "", ""] for label, value in more.items()),
        ]
        note = f"The surrogate's route: {self.stages}. The direct one: {direct.method}."
        cards = {f"{objective}, by the solver": f"{design.solved:.4g}", "by the surrogate": f"{design.predicted:.4g}"}
        lab.page.cards(cards | {"by optimising the solver itself": f"{direct.objective:.4g}"})
        lab.page.heading("Two routes to a design").table(routes).text(note)
        self.confirm(design.surrogate, design, [table(routes), note])
        lab.page.heading("The design")

    def confirm(self, model: Surrogate, design: Design, results: list[str]) -> None:
        """Keep the refined model. Show the `model`'s training and the solver's checks, and print the `results`."""
        lab, rounds = self.lab, checks(design)
        lab.surrogate = design.surrogate
        lab.figures.setdefault("surrogate", {})["checks"] = [
            {key: getattr(each, key) for key in ("predicted", "solved", "disagreement")} for each in design.rounds
        ]
        edge = [f"The search stopped at the edge of what training covered in: {', '.join(design.at_edge)}."]
        edge *= bool(design.at_edge)
        lab.say("\n".join([*account(model.summary), table(rounds), *results, *edge]))
        lab.page.heading("The solver's checks").table(rounds)
        lab.page.text(
            "While the outputs differ by more than 1%, the surrogate is refined and the search goes on.", *edge
        )
        lab.page.heading("Training").text(*account(model.summary))
        sections.training(lab.page, {"model": model.summary})
