"""`msrl evaluate`: the report's figures on a new labelled table, and the drift of each column."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from keras_msrl._utils.files import atomic_path
from keras_msrl.cli.applying import load_result
from keras_msrl.cli.outputs import METRICS, MODEL, check_free, check_not_input
from keras_msrl.cli.report.baselines import constant_guesses
from keras_msrl.cli.report.quality import measure_quality
from keras_msrl.cli.report.trial import Part
from keras_msrl.cli.study import read_for
from keras_msrl.data.rows import Rows, as_rows
from keras_msrl.data.schema import Schema
from keras_msrl.prediction.shift import Shift, warn_of_shifts

NOVEL = 0.99
MAX_LISTED_COLUMNS = 25


def run_evaluate(
    folder: Path,
    table: Path,
    weight: str | None,
    out: Path | None,
    overwrite: bool,
    reading: dict[str, Any],
) -> None:
    if out is not None:
        check_not_input(out, table, folder, folder / MODEL, folder / METRICS)
        check_free(out, overwrite)
    predictor = load_result(folder).predictor_
    schema, response = predictor.schema, predictor.schema.response
    study = read_for(schema, table, reading, weight)
    rows = as_rows(*study.rows)
    guesses = constant_guesses(response, len(rows))
    part = Part(rows, np.empty((len(rows), 0)), response)
    targets = measure_quality(predictor.conditional(rows.x), part, predictor.dim, guesses)
    click.echo(f"{study.name}: {len(rows):,} rows")
    if study.rows_without_target:
        click.echo(f"  Rows left out for lack of a target: {study.rows_without_target:,}")
    for name, quality in targets.items():
        click.echo(f"\n{name}:\n{quality.table().to_string(index=False)}\n{quality.note()}")
    found = {"rows": len(rows), "targets": {name: asdict(own) for name, own in targets.items()}}
    if schema.novelty is not None:  # A model of format 1 knows nothing of its columns' past.
        warn_of_shifts(response, rows, schema.novelty.marginals[0].rows, study.name)
        novel = float(np.average(predictor.novelty(rows.x) > NOVEL, weights=rows.weight))
        drift = _drift(schema, rows)
        _show(drift, novel)
        found |= {"novel_share": novel, "drift": drift.to_dict("index")}
    if out is not None:
        with atomic_path(out) as scratch:
            scratch.write_text(json.dumps(found, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _drift(schema: Schema, rows: Rows) -> pd.DataFrame:
    """By column, the most changed first."""
    (marginals,), (encoding,) = schema.checked_novelty().marginals, schema.watched
    (values,), columns = schema.read(schema.select(rows.x).gathered()), {}
    for name, found in marginals.shares_of(encoding, values, rows.weight).items():
        wanted = marginals.shares[name]
        shift = Shift.between(found, wanted, rows.independent_count)
        columns[name] = {
            "moved_share": np.abs(found - wanted).sum() / 2,
            "p_value": shift.p_value(marginals.rows),
            "has_drifted": shift.is_notable(marginals.rows),
        }
    frame = pd.DataFrame.from_dict(columns, orient="index")
    return frame.sort_values("moved_share", ascending=False, kind="stable")


def _show(drift: pd.DataFrame, novel: float) -> None:
    shown = drift.head(MAX_LISTED_COLUMNS)
    text = pd.DataFrame(
        {
            "Column": shown.index,
            "Drift": shown["moved_share"].map("{:.1%}".format),
            "p-value": shown["p_value"].map("{:.2g}".format),
            "Drifted": np.where(shown["has_drifted"], "yes", "no"),
        }
    )
    click.echo(f"\n{text.to_string(index=False)}\n")
    click.echo(f"Columns that have drifted: {drift['has_drifted'].sum():,} of {len(drift):,}.")
    click.echo(f"Rows more unusual than {NOVEL:.0%} of the training rows: {novel:.1%}.")
