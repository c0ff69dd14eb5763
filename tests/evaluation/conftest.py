import pytest

import fourierop as fo

TINY = fo.Recipe(width=4, depth=1, modes=2)


@pytest.fixture
def answering():
    """A surrogate trained on this data whose answers are replaced by a known function of the batch."""

    def make(data, answer=lambda batch: {"u": batch.inputs["a"]}, **options):
        surrogate = fo.fit(data, steps=2, recipe=TINY, progress=False, **options)
        surrogate.operator.forward = lambda batch: batch._replace(outputs=answer(batch))
        return surrogate

    return make
