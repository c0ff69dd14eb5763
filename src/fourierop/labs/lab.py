"""What a lab is asked to do, and where its results go."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import fourierop as fo
from fourierop.data.dataset import Dataset
from fourierop.errors import ExtrapolationWarning, require_choice
from fourierop.evaluation import Evaluation, evaluate
from fourierop.evaluation.training import account
from fourierop.labs import LABS, MODEL, REPORT
from fourierop.report import Page, sections
from fourierop.surrogate.surrogate import Surrogate
from fourierop.text import figure, table


@dataclass
class Lab:
    """A lab's `run` reads the settings, and fills in `surrogate`, the JSON-ready `figures` and the report's `page`."""

    textbook: bool = False
    seconds: float | None = None
    steps: int | None = None
    seed: int = 0
    device: str | None = None
    say: Callable[[str], Any] = print
    surrogate: Surrogate | None = field(default=None, init=False)
    figures: dict[str, Any] = field(default_factory=dict, init=False)
    page: Page = field(default_factory=lambda: Page(""), init=False)

    def run(self, name: str, out: Path | None = None) -> None:
        """Run a lab, and write its model and its report into the folder `out`."""
        require_choice("lab", name, LABS)
        module = import_module(f"fourierop.labs.{LABS[name]}")
        title, _, story = (module.__doc__ or name).partition("\n\n")
        recipe = "textbook" if self.textbook else "default"
        self.page, self.figures = Page(title.rstrip("."), f"{story} Trained with the {recipe} recipe."), {"lab": name}
        module.run(self)
        if out is not None and self.surrogate is not None:
            self.surrogate.save(out / MODEL)
            self.page.write(out / REPORT)
            self.say(f"Wrote {out / MODEL} and {out / REPORT}.")

    def budget(self, seconds: float | None = None, steps: int | None = None) -> dict[str, Any]:
        """Arguments for `fit`: the lab's own budget, unless the user gave one."""
        seconds = self.seconds if self.seconds is not None or self.steps is not None else seconds
        steps = steps if self.steps is None else self.steps
        return {"seconds": seconds, "steps": steps, "seed": self.seed, "device": self.device}

    def fit_both(self, data: Dataset, seconds: float, **options: Any) -> dict[str, Surrogate]:
        """The network alone, then the default model, whose linear part solves a linear equation by itself."""
        recipes = {"network alone": fo.Recipe(linear=False), "model": fo.Recipe()}
        return {label: fo.fit(data, recipe=each, **self.budget(seconds), **options) for label, each in recipes.items()}

    def present(self, models: Mapping[str, Surrogate], test: Dataset, film: Dataset | None = None) -> None:
        """Print the models' errors on `test`, and draw them. The last model is kept, and animated on `film`'s run."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExtrapolationWarning)  # a lab may test beyond its data on purpose
            evaluations = {label: evaluate(model, test) for label, model in models.items()}
            *_, last = evaluations.values()
            moving = None if film is None else evaluate(last.surrogate, film)
        self.surrogate = last.surrogate
        output = next(iter(last.scores))
        times = last.figures["fields"][output].get("by_time", {}).get("time")
        errors = {label: _errors(each, output) for label, each in evaluations.items()}
        linear = _linear_errors(last, output)
        summaries = {label: model.summary for label, model in models.items()}
        trained = {label: {key: each[key] for key in ("steps", "seconds")} for label, each in summaries.items()}
        self.figures |= {"times": times, "errors": errors, "linear_errors": linear, "training": trained}

        accounts = {f"Training: {label}": account(each) for label, each in summaries.items()}
        rows = [["time", *(f"{t:g}" for t in times)] if times else ["", "error"]]
        rows += [[label, *map(figure, each)] for label, each in ({"linear part alone": linear} | errors).items()]
        caption = f"Relative L2 error, the mean over {test.samples} test samples:"
        for title, lines in accounts.items():
            self.say("\n  ".join([title, *lines]))
        self.say(f"{caption}\n{table(rows)}")
        self.page.heading("Errors").text(caption).table(rows)
        sections.against_time(self.page, evaluations, output)
        sections.typical(self.page, last, output)
        if moving:
            sections.animation(self.page, moving, output)
        for title, lines in accounts.items():
            self.page.heading(title).text(*lines)
        sections.training(self.page, summaries)


def _errors(evaluation: Evaluation, output: str) -> list[float]:
    figures = evaluation.figures["fields"][output]
    return figures["by_time"]["l2"] if "by_time" in figures else [figures["l2"]["mean"]]


def _linear_errors(evaluation: Evaluation, output: str) -> list[float]:
    figures = evaluation.figures["fields"][output]
    if "by_time" in figures:
        return figures["by_time"]["baselines"]["linear"]
    return [figures["baselines"]["linear"]["mean"]]
