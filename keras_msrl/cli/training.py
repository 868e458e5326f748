"""`msrl fit`: from a table to a result folder."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import pandas as pd
from sklearn.base import clone

from keras_msrl._utils.files import atomic_path
from keras_msrl.cli import outputs
from keras_msrl.cli.applying import export_model
from keras_msrl.cli.backtest import Backtest
from keras_msrl.cli.console import load_keras, progress
from keras_msrl.cli.holdout import Parts, divide_rows
from keras_msrl.cli.identifiers import is_whole
from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.report.findings import Findings, Source, assess
from keras_msrl.cli.report.page import render_page
from keras_msrl.cli.report.trial import Trial
from keras_msrl.cli.study import Study, read_like, read_study
from keras_msrl.data.columns import kind_of
from keras_msrl.data.learn_response import choose_kind
from keras_msrl.data.rows import Rows
from keras_msrl.estimators.base import Estimator, MSRLClassifier, MSRLRegressor, MSRLTransformer
from keras_msrl.prediction.significance import verdict_withheld
from keras_msrl.tables.names import listed

FEW_VALUES = 20  # A target with no more whole values than this may be class codes.
MAX_LISTED_COLUMNS = 60


def run_fit(
    table: Path,
    targets: Sequence[str],
    out: Path,
    drop: Sequence[str],
    categorical: Sequence[str],
    use: Sequence[str],
    group: str | None,
    weight: str | None,
    validation: Path | None,
    kinds: Sequence[str],
    dim: int | str | None,
    reference: str,
    seed: int,
    max_steps: int | None,
    overwrite: bool,
    reading: dict[str, Any],
) -> None:
    outputs.check_result_folder(out, overwrite)
    if len(kinds) not in (0, 1, len(targets)):
        raise click.UsageError("Pass --response once, or once for each --target.")
    wanted = dict(zip(targets, list(kinds or ["auto"]) * len(targets), strict=False))
    study = read_study(table, reading, targets, drop, categorical, group, use, weight)

    def kinds_in(study: Study) -> list[str]:
        return [choose_kind(study.y[n]) if kind == "auto" else kind for n, kind in wanted.items()]

    pairs = zip(study.y.items(), kinds_in(study), strict=True)
    study = study.with_every_label(
        [name for (name, own), kind in pairs if kind == "categorical" or own.nunique() < 2]
    )
    study.leave_out_unusable(use)
    other = None if validation is None else read_like(study, validation, reading)
    chosen = kinds_in(study)
    for each in filter(None, (study, other)):
        each.label_classes(chosen)
    _describe(study, chosen)
    estimator = make_estimator(
        chosen,
        n_components=dim,
        reference=None if reference == "none" else reference,
        max_steps=max_steps,
        random_state=seed,
    )
    missed = sum(each.intake.rows_without_target for each in filter(None, (study, other)))
    source = Source(study.name, other.name if other else None, missed, study.left_out)
    write_result(estimator, divide_rows(study, chosen, other, seed), source, out, overwrite)


def make_estimator(kinds: list[str], **parameters: Any) -> Estimator:
    if "categorical" not in kinds:
        return MSRLRegressor(**parameters)
    if len(kinds) == 1:
        return MSRLClassifier(**parameters)
    return MSRLTransformer(response=kinds, **parameters)


def _describe(study: Study, kinds: Sequence[str]) -> None:
    """Say how each column was read, before the wait."""
    intake = study.intake
    click.echo(f"{study.name}: {intake.rows:,} rows")
    if intake.rows_without_target:
        click.echo(f"  Rows left out for lack of a target: {intake.rows_without_target:,}")
    if intake.rows_without_weight:
        click.echo(f"  Rows left out as their weight is zero: {intake.rows_without_weight:,}")
    if study.is_sample:
        click.echo(f"  All rows train. A random {len(study.x):,} give the types and the figures.")
    for kind, (name, values) in zip(kinds, study.y.items(), strict=True):
        gaps = f", blank in {values.isna().sum():,} rows" if values.hasnans else ""
        click.echo(f"  Target {name}: {kind}{_target_note(values.dropna(), kind)}{gaps}")
    by_kind: dict[str, list[str]] = {}
    for name, values in study.x.items():
        by_kind.setdefault(kind_of(values), []).append(name)
    for kind, names in by_kind.items():
        click.echo(f"  {kind.capitalize()} ({len(names):,}): {listed(names, MAX_LISTED_COLUMNS)}")
    for name, why in study.left_out.items():
        click.echo(f"  Left out: {name} ({why})")


def write_result(
    estimator: Estimator, parts: Parts, source: Source, out: Path, overwrite: bool
) -> None:
    """Train, and give `out` every file at once."""
    with atomic_path(out) as folder:
        folder.mkdir()
        progress(f"Training on {parts.training_rows:,} rows...")
        training = _train(estimator, parts, folder / outputs.LOGS)
        estimator.save(folder / outputs.MODEL)
        progress("Exporting...")
        export_model(estimator, folder / outputs.ONNX, "onnx")
        export_model(estimator, folder / outputs.SAVED_MODEL, "tf_saved_model")
        progress("Testing...")
        trial = Trial.of(estimator.predictor_, training, parts.test)
        latest = None if parts.backtest is None else _try_on_latest(estimator, parts.backtest)
        findings = assess(estimator, source, parts.training_rows, trial, latest)
        _write_report(findings, estimator, trial, folder)
        outputs.check_result_folder(out, overwrite)  # It may have changed during training.
    rows = "held-out rows, by one member each" if findings.out_of_fold else "test rows"
    if findings.latest is not None:
        rows = f"the latest rows, with {findings.latest.column} from {findings.latest.since}"
    for name, quality in findings.targets.items():
        click.echo(f"\n{name}, on {rows}:\n{quality.table().to_string(index=False)}")
    click.echo("\n".join(["", findings.headline(), *findings.verdicts()]))
    click.echo(f"Wrote {out}. Open {out / outputs.REPORT}")


def _target_note(values: pd.Series, kind: str) -> str:
    if kind == "categorical":
        return f", {values.nunique():,} classes"
    if kind_of(values) == "date":
        return ", as Unix seconds"
    if is_whole(values) and 1 < values.nunique() <= FEW_VALUES:
        return f" (if its {values.nunique()} values are classes, pass --response categorical)"
    return ""


def _train(estimator: Estimator, parts: Parts, logs: Path | None) -> Rows:
    load_keras()
    import keras

    def shaped(rows: Labelled) -> tuple[pd.DataFrame, Any, Any]:
        return rows.x, rows.y.squeeze(axis="columns"), rows.weight

    validation = parts.validation and shaped(parts.validation)
    callbacks = [] if logs is None else [keras.callbacks.TensorBoard(logs, write_graph=False)]
    # The verdict says this, in the same words as the report.
    with verdict_withheld():
        return estimator.learn(
            *shaped(parts.training), parts.groups, validation, callbacks, parts.rest
        )


def _try_on_latest(fitted: Estimator, backtest: Backtest) -> tuple[Backtest, Trial]:
    progress(f"Training on the {len(backtest.earlier.x):,} earlier rows, to test on the latest...")
    estimator = clone(fitted).set_params(n_components=fitted.n_components_)
    with warnings.catch_warnings(action="ignore"):  # The first fit has given them all.
        training = _train(estimator, Parts(backtest.earlier, backtest.groups, None, None), None)
    return backtest, Trial.of(estimator.predictor_, training, backtest.latest)


def _write_report(findings: Findings, estimator: Estimator, trial: Trial, folder: Path) -> None:
    from keras_msrl.cli.report.snippet import onnx_snippet  # Loads TensorFlow.

    snippet = onnx_snippet(folder / outputs.ONNX, estimator.predictor_.schema.encodings[0])
    page = render_page(findings, estimator, trial, snippet)
    (folder / outputs.METRICS).write_text(findings.to_json(), encoding="utf-8")
    (folder / outputs.REPORT).write_text(page, encoding="utf-8")
