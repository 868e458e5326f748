"""`msrl mi`: each column's information about the target, or the few that say it all."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import pandas as pd

from keras_msrl import tsp
from keras_msrl.cli.console import progress
from keras_msrl.cli.identifiers import is_row_id
from keras_msrl.cli.study import read_study
from keras_msrl.data.columns import kind_of
from keras_msrl.information.selection import score_each, select_columns


def run_mi(
    table: Path,
    targets: Sequence[str],
    drop: Sequence[str],
    categorical: Sequence[str],
    given: Sequence[str],
    select: bool,
    seed: int,
    reading: dict[str, Any],
) -> None:
    for name in given:
        if name in (*targets, *drop):
            raise ValueError(
                f"{name!r} is both --given and --{'drop' if name in drop else 'target'}."
            )
    study = read_study(table, reading, targets, drop, categorical, use=given)
    if study.is_sample:
        progress(f"Using a random {len(study.x):,} of {study.intake.rows:,} rows.")
    is_complete = study.y.notna().all(axis="columns")
    if lacking := study.intake.rows_without_target + (~is_complete).sum():
        progress(f"Rows left out for lack of a target: {lacking:,}")
    if not is_complete.any():
        raise ValueError(f"{table.name} has no row with a value in {' and '.join(targets)}.")
    study.x, study.y = study.x[is_complete], study.y[is_complete]
    if (study.y.nunique() < 2).all():
        raise ValueError("The target is constant, so no column can say anything about it.")
    known = study.x[list(dict.fromkeys(given))] if given else None
    x = study.x.drop(columns=list(given))
    if x.columns.empty:
        raise ValueError(f"{table.name} has no column left besides the target and --given.")
    for name, values in x.items():
        if is_row_id(values, len(values) / study.intake.rows):
            warnings.warn(f"column {name!r} looks like a row id.", stacklevel=2)
    if select:
        lines = select_columns(x, study.y, seed, given=known).reset_index()
        if lines.empty:
            click.echo("No column adds more than chance would.")
            return
    else:
        if known is None:
            results = [_score_alone(values, study.y, seed) for _, values in x.items()]
        else:
            results = [
                (len(x), *own) for own in zip(*score_each(x, study.y, known, seed), strict=True)
            ]
        lines = pd.DataFrame(results, columns=["rows", "nats", "p_value"])
        lines.insert(0, "column", x.columns)
        lines = lines.sort_values(["nats", "p_value"], ascending=[False, True], kind="stable")
    lines.insert(1, "kind", [kind_of(x[name]) for name in lines["column"]])
    formats = dict.fromkeys(["nats", "added_nats"], "{:.3f}".format) | {"p_value": "{:.2g}".format}
    click.echo(lines.to_string(index=False, formatters=formats))


def _score_alone(values: pd.Series, y: pd.DataFrame, seed: int) -> tuple[int, float, float]:
    """The rows that count, the nats and the p-value."""
    if values.hasnans and (kind_of(values) in ("category", "boolean") or values.nunique() == 1):
        values = values.astype(str).where(values.notna(), "")  # A blank is one more label.
    present = values.notna()
    if values.nunique() < 2:
        return int(present.sum()), 0.0, 1.0
    scores, pvalues = tsp.column_tests(values[present], y[present], seed=seed)
    return int(present.sum()), scores[0], pvalues[0]
