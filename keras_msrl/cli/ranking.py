"""`msrl mi`: each column's information about the target."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from keras_msrl import tsp
from keras_msrl.cli.console import progress
from keras_msrl.cli.identifiers import is_row_id
from keras_msrl.cli.study import read_study
from keras_msrl.data.columns import kind_of


def run_mi(
    table: Path,
    targets: Sequence[str],
    drop: Sequence[str],
    categorical: Sequence[str],
    seed: int,
    reading: dict[str, Any],
) -> None:
    study = read_study(table, reading, targets, drop, categorical)
    is_complete = study.y.notna().all(axis="columns")
    if lacking := study.rows_without_target + (~is_complete).sum():
        progress(f"Rows left out for lack of a target: {lacking:,}")
    if not is_complete.any():
        raise ValueError(f"{table.name} has no row with a value in {' and '.join(targets)}.")
    study.x, study.y = study.x[is_complete], study.y[is_complete]
    if (study.y.nunique() < 2).all():
        raise ValueError("The target is constant, so no column can say anything about it.")
    results = []
    for name, values in study.x.items():
        if is_row_id(values):
            warnings.warn(f"column {name!r} looks like a row id.", stacklevel=2)
        kind = kind_of(values)
        if values.hasnans and (kind in ("category", "boolean") or values.nunique() == 1):
            values = values.astype(str).where(values.notna(), "")  # A blank is one more label.
        present = values.notna()
        score, pvalue = 0.0, 1.0
        if values.nunique() > 1:
            scores, pvalues = tsp.column_tests(values[present], study.y[present], seed=seed)
            score, pvalue = scores[0], pvalues[0]
        results.append((name, kind, np.count_nonzero(present), score, pvalue))
    ranking = pd.DataFrame(results, columns=["column", "kind", "rows", "nats", "p_value"])
    ranking = ranking.sort_values(["nats", "p_value"], ascending=[False, True], kind="stable")
    formats = {"nats": "{:.3f}".format, "p_value": "{:.2g}".format}
    click.echo(ranking.to_string(index=False, formatters=formats))
