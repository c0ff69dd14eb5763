"""Symmetries that nobody declared, found by trying them on a partly trained model.

If a change turns every run into another run that is as likely, a model that never saw changed runs does as well on
them as on held-out ones. One that holds only roughly passes while its flaw is a small part of the model's error, so
it is tested again as that error falls.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch

from fourierop.batch import Batch
from fourierop.errors import InputError
from fourierop.schema import Schema
from fourierop.surrogate.operator import Operator
from fourierop.training import loss
from fourierop.training.asymmetry import Misses, asymmetry, misses
from fourierop.training.choices import Choice, Review
from fourierop.training.examples import Examples
from fourierop.training.job import Job
from fourierop.training.symmetries import Symmetries

TRIALS = ((4, 2.0), (96, 1.12))  # examples, and how much the change may raise their error: a quick sieve comes first
MOST_SIGNS = 4  # fields and components whose signs are tried in every combination
SEARCH, SEARCH_EPOCHS, SEARCH_ERROR, SEARCH_EXAMPLES = (0.1, 0.6), 2, 0.25, 8
FOUND_UNTIL = 0.9  # training ends on the true runs, in case a symmetry is broken too slightly to tell
TEST_EXAMPLES, TEST_SHARE = 32, 0.06  # in a test, and predictions in tests for each training example
TEST_UNTIL = 0.85
BROKEN, SURE = 0.25, 3.5  # the share of the error that a symmetry's flaw must reach, and by how many standard errors


class FoundSymmetries(Choice):
    """`before` is the choice that changes a batch first: tests see the runs on the grid that training does."""

    name = "symmetries"

    def __init__(self, operator: Operator, job: Job, batch: int, before: Choice) -> None:
        self.job, self.batch, self.before, examples = job, batch, before, job.examples
        placed = examples.schema.enclosure or not examples.grid.scattered
        wanted = job.recipe.find_symmetries and placed and not examples.data.symmetries
        if wanted:
            reason = (
                f"None were looked for: that needs {SEARCH_EXAMPLES} held-out examples, and {SEARCH_EPOCHS} epochs and "
                f"an error below {SEARCH_ERROR} within {SEARCH[1]:.0%} of the budget."
            )
        elif examples.data.symmetries:
            reason = "The data declares its own, so no others are looked for."
        else:
            reason = "The search is turned off, or the points are scattered."
        super().__init__(operator, [], reason)
        self.state |= {"searched": not wanted, "tested": 0, "dropped": []}
        self._built: dict[tuple[str, ...], Symmetries] = {}

    def _symmetries(self, *texts: str) -> Symmetries:
        if texts not in self._built:
            self._built[texts] = Symmetries(texts, self.job.examples.grid, self.operator.schema, roughly=True)
        return self._built[texts]

    def change(self, example: Batch, rng: np.random.Generator, progress: float) -> Batch:
        return self._symmetries(*self.state["choice"])(example, rng) if progress < FOUND_UNTIL else example

    @torch.no_grad()
    def review(self, review: Review) -> None:
        state, job = self.state, self.job
        if not state["searched"]:
            repeating = review.step * self.batch >= SEARCH_EPOCHS * len(job.train)
            able = review.best < SEARCH_ERROR and len(job.valid) >= SEARCH_EXAMPLES
            if repeating and able and SEARCH[0] <= review.progress <= SEARCH[1]:
                self.adopt(discover(self.operator, job.examples, job.valid, review.agreed), review.step)
        elif state["choice"] and review.progress < TEST_UNTIL:
            trained = (review.step - state["tested"]) * self.batch
            if trained * TEST_SHARE >= TEST_EXAMPLES * (1 + len(state["choice"])):
                self._test(review)

    def adopt(self, found: list[str], step: int) -> None:
        self.state["searched"] = True
        which = "these raised" if found else "no mirror, swap or change of sign raised"
        self.decide(found, f"At step {step}, {which} the validation error by under {TRIALS[-1][1] - 1:.0%}.")

    def _test(self, review: Review) -> None:
        state, examples, kept, largest = self.state, self.job.examples, [], 0.0
        numbers = examples.on_grid(np.concatenate([self.job.valid, self.job.train]))
        firsts = np.sort(np.unique(examples.runs[numbers], return_index=True)[1])  # as a run's frames err alike
        pieces = examples.pieces((numbers[firsts] if len(firsts) >= SEARCH_EXAMPLES else numbers)[:TEST_EXAMPLES])
        batches = [self.before.change(each, np.random.default_rng(0), review.progress) for each in pieces]

        def missed(*texts: str) -> Misses:
            images = (next(self._symmetries(*texts).each(batch), batch) for batch in batches)
            return Misses(*map(np.concatenate, zip(*(misses(self.operator, each) for each in images), strict=True)))

        true = missed()
        for text in state["choice"]:
            share, sureness = map(review.agreed, asymmetry(true, missed(text)))
            if share > BROKEN and sureness > SURE:
                state["dropped"].append(
                    f"'{text}' was dropped at step {review.step}, as its flaw was {share:.0%} of the error"
                )
            else:
                kept.append(text)
                largest = max(largest, share)
        held = [f"at step {review.step} those kept showed no sure flaw (at most {largest:.0%} of the error)"] * bool(
            kept
        )
        reason = "; ".join([*state["dropped"], *held])
        state["tested"] = review.step
        self.decide(kept, f"{reason[0].upper()}{reason[1:]}.")


def discover(
    operator: Operator, examples: Examples, held_out: np.ndarray, agreed: Callable[[float], float] = float
) -> list[str]:
    """Mirrors and swaps of axes, each with the changes of sign that it needs, and changes of sign alone."""
    grid, schema = examples.grid, examples.schema

    def error(text: str | None, count: int) -> float:
        change = Symmetries([text] if text else [], grid, schema, roughly=True)
        pieces = (next(change.each(example), example) for example in examples.pieces(held_out[:count]))
        errors = (loss.errors(operator, each, loss.predictions(operator, each)) for each in pieces)
        return agreed(sum(float(each.sum()) for each in errors))

    plain = {count: error(None, count) for count, _ in TRIALS}

    def holds(text: str) -> bool:
        try:
            return all(error(text, count) <= most * plain[count] for count, most in TRIALS)
        except InputError:  # the grid lacks this symmetry
            return False

    axes = "xyz"[: len(schema.enclosure.low)] if schema.enclosure else grid.names
    moves = [f"mirror {name}" for name in axes]
    moves += [_swap(schema, grid.names, *pair) for pair in itertools.combinations(range(grid.ndim), 2)]
    found = (next(filter(holds, _with_signs(move, schema)), None) for move in ["", *moves])
    return [text for text in found if text]


def _swap(schema: Schema, names: tuple[str, ...], i: int, j: int) -> str:
    vectors = [name for name, each in (schema.fields | schema.outputs).items() if each.components == len(names)]
    return ", ".join([f"swap {names[i]} {names[j]}", *(f"swap {name}[{i}] {name}[{j}]" for name in vectors)])


def _with_signs(move: str, schema: Schema) -> Iterator[str]:
    fields = {name: each.components for name, each in (schema.fields | schema.outputs).items()}
    parts = [f"{name}[{i}]" if n else name for name, n in fields.items() for i in range(max(1, n))]
    if move:
        yield move
    for count in range(1, len(parts) + 1 if len(parts) <= MOST_SIGNS else 2):
        for negated in itertools.combinations(parts, count):
            yield ", ".join(filter(None, [move, f"negate {' '.join(negated)}"]))
