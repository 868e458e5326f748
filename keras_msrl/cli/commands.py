"""The commands and their options. Each imports its work when it runs, so that help is instant."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from keras_msrl import __version__
from keras_msrl.cli.console import PlainGroup

_PATH = click.Path(path_type=Path)
_READING: dict[str, dict[str, Any]] = {
    "separator": {"metavar": "CHAR", "help": "What separates cells, or 'tab'."},
    "decimal": {"metavar": "MARK", "help": "The decimal mark: '.' or ','."},
    "date_order": {"metavar": "ORDER", "help": "How to read 01/02/03: dmy, mdy or ymd."},
    "header_row": {"type": int, "metavar": "N", "help": "The line of column names; 0 for none."},
    "skip_lines": {
        "type": int,
        "default": 0,
        "metavar": "N",
        "help": "Lines to ignore at the top.",
    },
    "numeric": {"multiple": True, "metavar": "COL", "help": "Read cells such as 007 as numbers."},
    "sheet": {"metavar": "NAME", "help": "A workbook's sheet, by name or number."},
    "encoding": {"metavar": "NAME", "default": "utf-8", "help": "If not utf-8, such as cp1252."},
}


def _reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `read_table`, and pass them on together as `reading`."""

    @wraps(command)
    def gathered(**options: Any) -> None:
        reading = {name: options.pop(name) for name in _READING}
        command(reading=reading, **options)

    decorated: Callable[..., None] = gathered
    for name, settings in reversed(_READING.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", **settings)(decorated)
    return decorated


def _columns(*names: str, help: str, required: bool = False) -> Any:
    return click.option(*names, multiple=True, required=required, metavar="COL", help=help)


def _out(metavar: str, help: str) -> Any:
    return click.option("--out", type=_PATH, required=True, metavar=metavar, help=help)


def _dimension(ctx: click.Context, option: click.Parameter, value: str | None) -> int | str | None:
    if value is None or value == "auto":
        return value
    if not value.isdecimal() or int(value) < 1:
        raise click.BadParameter(f"{value!r} is neither a positive whole number nor 'auto'.")
    return int(value)


_table = click.argument("table", type=_PATH)
_folder = click.argument("folder", metavar="DIR", type=_PATH)
_out_table = _out("FILE", "The table to write: .csv, .tsv or .parquet.")
_targets = _columns("--target", "targets", required=True, help="The response. May be repeated.")
_drop = _columns("--drop", help="Leave a column out.")
_categorical = _columns("--categorical", help="Read a column of numbers or dates as labels.")
_keep = _columns("--keep", help="Copy a key column to the output, as typed.")
_weight = click.option(
    "--weight", metavar="COL", help="How much each row counts, such as a survey weight."
)
_overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier result.")
_seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Fixes every draw."
)
_max_steps = click.option(
    "--max-steps", type=click.IntRange(1), metavar="N", help="The length of training."
)


@click.group(cls=PlainGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="msrl")
def main() -> None:
    """Reduce a table to a few numbers that keep what it says about a target."""


@main.command()
@click.option("--out", type=_PATH, default="msrl-demo", metavar="DIR", show_default=True)
@_seed
@_max_steps
@_overwrite
def demo(**options: Any) -> None:
    """Train on handwritten digits, export, and check the result."""
    from keras_msrl.cli.demo import run_demo

    run_demo(**options)


@main.command()
@_table
@_targets
@_out("DIR", "The folder to write.")
@_drop
@_categorical
@_columns("--use", help="Use a column although it looks like a row id, or identifies people.")
@click.option("--group", metavar="COL", help="Hold out whole groups of rows, such as patients.")
@_weight
@click.option(
    "--validation", type=_PATH, metavar="TABLE", help="Take the held-out rows from this table."
)
@click.option(
    "--response",
    "kinds",
    type=click.Choice(["auto", "continuous", "categorical"]),
    multiple=True,
    help="The targets' kind: once for all, or once for each.",
)
@click.option(
    "--dim",
    callback=_dimension,
    metavar="N|auto",
    help="How many numbers. Default: 2, or more for many classes or targets. 'auto' is slow.",
)
@click.option(
    "--reference",
    type=click.Choice(["uniform", "gaussian", "sphere", "none"]),
    default="uniform",
    help="The distribution that the numbers follow. Default: uniform.",
)
@_seed
@_max_steps
@_overwrite
@_reading_options
def fit(**options: Any) -> None:
    """Train on TABLE, and write the model, exports and a report."""
    from keras_msrl.cli.training import run_fit

    run_fit(**options)


@main.command()
@_folder
@_table
@_out_table
@_keep
@_overwrite
@_reading_options
def transform(**options: Any) -> None:
    """Write the representation of each row of TABLE."""
    from keras_msrl.cli.applying import representation, write_rows

    write_rows(representation, **options)


@main.command()
@_folder
@_table
@_out_table
@_keep
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    metavar="SHARE",
    help="The share of outcomes that an interval should hold.",
)
@click.option("--novelty", is_flag=True, help="Add how unusual each row is, from 0 to 1.")
@_overwrite
@_reading_options
def predict(interval: float, novelty: bool, **options: Any) -> None:
    """Write predictions, with intervals or class probabilities."""
    from keras_msrl.cli.applying import predictions, write_rows

    write_rows(lambda estimator, x: predictions(estimator, x, interval, novelty), **options)


@main.command()
@_folder
@_table
@_weight
@click.option("--out", type=_PATH, metavar="FILE", help="Also write every figure, as JSON.")
@_overwrite
@_reading_options
def evaluate(**options: Any) -> None:
    """Test the model in DIR on TABLE, and show how its columns have drifted."""
    from keras_msrl.cli.evaluating import run_evaluate

    run_evaluate(**options)


@main.command()
@_folder
@click.option(
    "--format",
    type=click.Choice(["onnx", "tf_saved_model", "litert"]),
    default="onnx",
    show_default=True,
)
@click.option(
    "--dtype", type=click.Choice(["float64", "float32"]), help="Default: float64, but for LiteRT."
)
@click.option(
    "--output",
    "outputs",
    type=click.Choice(["representation", "prediction", "quantiles", "probabilities", "novelty"]),
    multiple=True,
    help="What the file returns. May be repeated. Default: as in the files of `fit`.",
)
@_out("PATH", "The file or folder to write.")
@_overwrite
def export(**options: Any) -> None:
    """Write the model in DIR as ONNX, a SavedModel or LiteRT."""
    from keras_msrl.cli.applying import run_export

    run_export(**options)


@main.command()
@_table
@_targets
@_drop
@_categorical
@_columns("--given", help="Count only what a column adds to this one. May be repeated.")
@click.option("--select", is_flag=True, help="Choose the few columns that say it all together.")
@_seed
@_reading_options
def mi(**options: Any) -> None:
    """Rank or choose columns by their information about the target."""
    from keras_msrl.cli.ranking import run_mi

    run_mi(**options)
