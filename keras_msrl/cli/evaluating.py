"""`msrl evaluate`: the report's figures on a new labelled table, and the drift of each column."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from keras_msrl._utils.files import atomic_path
from keras_msrl.cli.applying import load_result
from keras_msrl.cli.console import progress
from keras_msrl.cli.folders import paced
from keras_msrl.cli.outputs import METRICS, MODEL, check_free, check_not_input
from keras_msrl.cli.report.baselines import constant_guesses
from keras_msrl.cli.report.pooling import Piece, pooled
from keras_msrl.cli.report.quality import measure_quality
from keras_msrl.cli.report.trial import Part
from keras_msrl.cli.study import read_for
from keras_msrl.data.columns import row_slices
from keras_msrl.data.rows import Rows, as_rows
from keras_msrl.data.weights import or_ones
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.shift import Shift, warn_of_shifts
from keras_msrl.tables.parts import parts_of

NOVEL = 0.99
DRIFT_ROWS = 4096  # At a time, so that they stay in cache.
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
        check_not_input(out, *parts_of(table), folder, folder / MODEL, folder / METRICS)
        check_free(out, overwrite)
    predictor = load_result(folder).predictor_
    study = read_for(predictor.schema, table, reading, weight)
    intake, tally = study.intake, _Tally(predictor, study.name)
    for done, is_due in paced(len(intake.samples)):
        if is_due:
            progress(f"Tested {done / len(intake.samples):.0%} of {intake.rows:,} rows")
        tally.add(as_rows(*(study.of(intake.samples[done]) if done else study).rows))
    targets = {name: pooled(pieces) for name, pieces in tally.pieces.items()}
    click.echo(f"{study.name}: {intake.rows:,} rows")
    if intake.rows_without_target:
        click.echo(f"  Rows left out for lack of a target: {intake.rows_without_target:,}")
    for name, quality in targets.items():
        click.echo(f"\n{name}:\n{quality.table().to_string(index=False)}\n{quality.note()}")
    found = {"rows": intake.rows, "targets": {name: asdict(own) for name, own in targets.items()}}
    if tally.masses:
        drift, novel = tally.drift(), tally.novel_mass / tally.mass
        _show(drift, novel)
        found |= {"novel_share": novel, "drift": drift.to_dict("index")}
    if out is not None:
        with atomic_path(out) as scratch:
            scratch.write_text(json.dumps(found, indent=2, ensure_ascii=False) + "\n", "utf-8")


@dataclass
class _Tally:
    """Over the samples of one table."""

    predictor: Predictor
    table: str
    pieces: dict[str, list[Piece]] = field(default_factory=dict)  # By target.
    masses: dict[str, np.ndarray] = field(default_factory=dict)  # Of each column's groups.
    mass: float = 0.0
    novel_mass: float = 0.0
    independent_rows: float = 0.0

    def add(self, rows: Rows) -> None:
        predictor, schema = self.predictor, self.predictor.schema
        part = Part(rows, np.empty((len(rows), 0)), schema.response)
        law, guesses = predictor.conditional(rows.x), constant_guesses(schema.response, len(rows))
        for name, quality in measure_quality(law, part, predictor.dim, guesses).items():
            self.pieces.setdefault(name, []).append(Piece.of(quality, part.labelled, name))
        if schema.novelty is None:  # A model of format 1 knows nothing of its columns' past.
            return
        (marginals,), (encoding,) = schema.novelty.marginals, schema.watched
        if not self.masses:
            warn_of_shifts(schema.response, rows, marginals.rows, self.table)
        weight, x = or_ones(rows.weight, len(rows)), schema.select(rows.x)
        for chunk in row_slices(len(rows), DRIFT_ROWS):
            (values,), own = schema.read(x.take(chunk).gathered()), weight[chunk]
            for name, shares in marginals.shares_of(encoding, values, own).items():
                self.masses[name] = self.masses.get(name, 0) + shares * own.sum()
        self.novel_mass += float(weight @ (predictor.novelty(rows.x) > NOVEL))
        self.mass += float(weight.sum())
        self.independent_rows += rows.independent_count

    def drift(self) -> pd.DataFrame:
        """By column, the most changed first."""
        (marginals,), columns = self.predictor.schema.checked_novelty().marginals, {}
        for name, masses in self.masses.items():
            found, wanted = masses / self.mass, marginals.shares[name]
            shift = Shift.between(found, wanted, self.independent_rows)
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
