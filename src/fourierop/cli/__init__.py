"""The command line. Commands import the library only once they run, so that help comes at once."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from fourierop.cli import (
    calibrate,
    evaluate,
    explore,
    export,
    generate,
    inspect,
    lab,
    optimise,
    plan,
    predict,
    rank,
    rollout,
    train,
    view,
)
from fourierop.errors import DivergenceError, ExtrapolationWarning, InputError

app = typer.Typer(
    help="Turn a slow PDE solver's runs into a Fourier neural operator that answers in milliseconds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing rich would double the time that help takes
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    lab.lab,
    plan.plan,
    generate.generate,
    inspect.inspect,
    train.train,
    evaluate.evaluate,
    predict.predict,
    rollout.rollout,
    view.view,
    export.export,
    calibrate.calibrate,
    explore.explore,
    rank.rank,
    optimise.optimise,
):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. What the user can mend gets a message, not a traceback."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", ExtrapolationWarning)
        warnings.showwarning = _show_warning
        try:
            # The readers expand patterns themselves, in numerical order, and u[0] is no pattern.
            app(arguments, prog_name="fourierop", windows_expand_args=False)
        except (InputError, DivergenceError, OSError) as error:
            _fail(str(error))
        except (MemoryError, RuntimeError) as error:
            # torch has no exception of its own for a failed allocation on the CPU.
            if isinstance(error, RuntimeError) and not any(
                s in str(error) for s in ("allocate memory", "out of memory")
            ):
                raise
            _fail("The job ran out of memory. Use fewer points (--stride), or a smaller --batch, --width or --modes.")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    typer.echo(f"Warning: {message}", err=True)


def _fail(message: str) -> None:
    typer.echo(f"Error: {message}", err=True)
    sys.exit(1)
