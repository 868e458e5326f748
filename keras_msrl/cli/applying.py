"""`msrl transform`, `predict` and `export`: using a result folder."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from keras_msrl.cli.console import load_keras
from keras_msrl.cli.folders import each_part
from keras_msrl.cli.outputs import MODEL, check_free, check_not_input
from keras_msrl.cli.report.forecasts import Chances, forecast
from keras_msrl.cli.study import known_columns, known_labels
from keras_msrl.estimators.base import Estimator
from keras_msrl.estimators.loading import load
from keras_msrl.tables import check_output_format, read_table
from keras_msrl.tables.parts import parts_of
from keras_msrl.tables.writing import write_parts

type NamedColumns = Iterator[tuple[str, np.ndarray]]


def representation(estimator: Estimator, x: pd.DataFrame) -> NamedColumns:
    for number, values in enumerate(estimator.transform(x).T, start=1):
        yield f"R{number}", values


def predictions(
    estimator: Estimator, x: pd.DataFrame, interval: float, novelty: bool
) -> NamedColumns:
    response = estimator.predictor_.schema.response
    for name, result in forecast(response, estimator.conditional(x), [interval]).items():
        if isinstance(result, Chances):
            yield f"{name}_predicted", result.labels[result.probabilities.argmax(axis=1)]
            for label, values in zip(result.labels, result.probabilities.T, strict=True):
                yield f"{name}_probability_{label}", values
        else:
            yield f"{name}_predicted", result.mean
            yield f"{name}_low", result.lows[:, 0]
            yield f"{name}_high", result.highs[:, 0]
    if novelty:
        yield "novelty", estimator.novelty(x)


def write_rows(
    compute: Callable[[Estimator, pd.DataFrame], NamedColumns],
    folder: Path,
    table: Path,
    out: Path,
    keep: Sequence[str],
    overwrite: bool,
    reading: dict[str, Any],
) -> None:
    """One written row for each row of `table`: the kept columns, then those of `compute`."""
    check_output_format(out)
    parts = parts_of(table)
    check_not_input(out, *parts)
    if table.is_dir() and out.resolve().parent == table.resolve():
        raise FileExistsError(f"{out} would become a part of {table}. Pass another --out.")
    check_free(out, overwrite)
    estimator, counts = load_result(folder), []

    def frames() -> Iterator[pd.DataFrame]:
        for frame in each_part(
            table, lambda part: _rows_for(compute, estimator, part, keep, reading)
        ):
            counts.append(len(frame))
            yield frame

    write_parts(frames(), out)
    click.echo(f"Wrote {sum(counts):,} rows to {out}")


def _rows_for(
    compute: Callable[[Estimator, pd.DataFrame], NamedColumns],
    estimator: Estimator,
    table: Path,
    keep: Sequence[str],
    reading: dict[str, Any],
) -> pd.DataFrame:
    columns = {}
    if keep:  # Read apart, since a key may also be a predictor, which is not read as typed.
        keys = read_table(table, columns=keep, required=keep, text_columns=keep, **reading)
        columns = {name: keys[name] for name in keep}
    (encoding,) = estimator.predictor_.schema.encodings
    known = known_columns([own.name for own in encoding.columns], known_labels(encoding))
    x = read_table(table, **reading | known)
    try:
        computed = list(compute(estimator, x))
    except ValueError as error:
        raise ValueError(f"{table.name}: {error}") from error
    for name, values in computed:
        if name in columns:
            raise ValueError(f"Two written columns would be named {name!r}. Rename that column.")
        columns[name] = values
    return pd.DataFrame(columns)


def run_export(
    folder: Path, format: str, dtype: str | None, outputs: Sequence[str], out: Path, overwrite: bool
) -> None:
    check_not_input(out, folder, folder / MODEL)
    check_free(out, overwrite)
    export_model(load_result(folder), out, format, outputs or None, dtype)
    click.echo(f"Wrote {out}")


def export_model(
    estimator: Estimator,
    path: Path,
    format: str,
    outputs: Sequence[str] | None = None,
    dtype: str | None = None,
) -> None:
    load_keras()
    from keras_msrl.exporting import ExportError

    try:
        estimator.export(path, format, outputs=outputs, dtype=dtype)
    except ExportError as error:
        raise click.ClickException(str(error)) from error


def load_result(folder: Path) -> Estimator:
    path = folder if folder.suffix == ".msrl" and folder.is_file() else folder / MODEL
    if not path.is_file():
        raise FileNotFoundError(f"{folder} holds no {MODEL}. Pass a folder that `msrl fit` wrote.")
    return load(path)
