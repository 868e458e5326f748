"""What the terminal sees: one line for a mistake or a warning, and no library's log."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

INTERRUPTED = 130
_TENSORFLOW_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # Where oneDNN is on, it says so whatever the log level.
    # These networks are small, so they compile and run faster without the two optimisations.
    "XLA_FLAGS": "--xla_backend_extra_options="
    "xla_cpu_disable_new_fusion_emitters=true,xla_cpu_disable_loop_unrolling=true",
}


class PlainGroup(click.Group):
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _one_line_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors(), _quiet_libraries():
            return super().invoke(ctx)


def progress(message: str) -> None:
    click.echo(message, err=True)


def load_keras() -> None:
    """The collector would search its million objects again and again, for seconds in all."""
    if "keras" not in sys.modules:
        gc.disable()
        try:
            import_module("keras")
            gc.freeze()
        finally:
            gc.enable()


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, BrokenPipeError):
        raise
    except click.UsageError as error:
        # Without its context, click leaves out the lines of usage.
        raise click.UsageError(_one_line(error.format_message())) from error
    except (ValueError, OSError, FloatingPointError) as error:
        raise click.ClickException(_one_line(error)) from error
    except MemoryError as error:
        raise click.ClickException("Memory ran out. Use a sample of the rows.") from error
    except KeyboardInterrupt:
        progress("Interrupted.")
        raise click.exceptions.Exit(INTERRUPTED) from None


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    for name, value in _TENSORFLOW_DEFAULTS.items():  # TensorFlow reads them as it loads.
        os.environ.setdefault(name, value)
    shown: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, UserWarning) and str(message) not in shown:
            shown.add(str(message))
            progress(f"Warning: {_one_line(message)}")

    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        logging.disable(logging.NOTSET)


def _one_line(message: object) -> str:
    return " ".join(line.strip() for line in str(message).splitlines())
