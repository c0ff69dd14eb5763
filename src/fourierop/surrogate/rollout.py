"""A time stepper applied again and again, which is a model like any other."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import nn

from fourierop.batch import Batch, Model
from fourierop.surrogate.operator import Operator


class Rollout(nn.Module):
    """Gives a frame for each of a batch's times after those of its states. Schedules start with the states."""

    def __init__(self, operator: Operator) -> None:
        super().__init__()
        self.operator = operator

    def forward(self, batch: Batch) -> Batch:
        return joined(batch, passes(self.operator, batch))


def as_model(operator: Operator) -> Model:
    """What answers a whole question: the operator itself, or a stepper's rollout."""
    return Rollout(operator) if operator.schema.history else operator


def passes(model: Model, batch: Batch) -> Iterator[Batch]:
    """Each of the operator's passes with its answer. One that does not step makes a single pass."""
    schema = batch.schema
    if not schema.history:
        yield model(batch)
        return
    states = {name: batch.inputs[name] for name in schema.states}
    for number in range(math.ceil(steps_of(batch) / schema.ahead)):
        asked = one_pass(batch, number)
        yield (answer := model(asked._replace(inputs=asked.inputs | states)))
        for name in states:
            new = answer.outputs[name]
            states[name] = (torch.cat([states[name], new], 1) if schema.history > schema.ahead else new)[
                :, -schema.history :
            ]


def one_pass(batch: Batch, number: int = 0) -> Batch:
    """What the operator reads in this pass of a rollout, but with the first states; and the truth, if there is one."""
    schema, first = batch.schema, number * batch.schema.ahead
    if not schema.history:
        return batch
    assert batch.time is not None
    forcing = {name: batch.inputs[name][:, first : first + each.reads] for name, each in schema.forcing.items()}
    step = batch.time[:, first + schema.history - 1 : first + schema.history + 1].diff() if schema.time else None
    truth = {name: values[:, first : first + schema.ahead] for name, values in batch.outputs.items()}
    return batch._replace(inputs=batch.inputs | forcing, outputs=truth, time=step)


def steps_of(batch: Batch) -> int:
    """The number of frames that a batch asks for."""
    return 1 if batch.time is None else batch.time.shape[1] - batch.schema.history


def joined(batch: Batch, answers: Iterable[Batch]) -> Batch:
    """The batch with the outputs of all its passes."""
    found = [answer.outputs for answer in answers]
    if len(found) == 1 and batch.schema.ahead == 1:
        return batch._replace(outputs=found[0])
    return batch._replace(
        outputs={k: torch.cat([each[k] for each in found], 1)[:, : steps_of(batch)] for k in found[0]}
    )
