"""A table divided into predictors, targets and groups, with an account of how it was read."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from keras_msrl.cli.identifiers import has_identifier_name, is_row_id, is_whole
from keras_msrl.columns import kind_of
from keras_msrl.tables import read_table


@dataclass
class Study:
    """Only rows that have every target."""

    name: str
    x: pd.DataFrame
    y: pd.DataFrame
    groups: pd.Series | None
    rows_without_target: int
    left_out: dict[str, str]  # The reason for each column that is neither in `x` nor in `y`.

    def leave_out_unusable(self, use: Collection[str]) -> None:
        """Row ids would let a model read the order of the file, and empty columns say nothing."""
        for name, values in self.x.items():
            if values.isna().all():
                self.left_out[name] = "empty"
            elif name in use:
                continue
            elif is_row_id(values):
                self.left_out[name] = "looks like a row id; --use keeps it"
            elif has_identifier_name(name):
                warnings.warn(
                    f"column {name!r} is named like an id, and is used as a predictor. Pass it "
                    "as --group if it names patients, sites or the like, or as --drop or --use.",
                    stacklevel=2,
                )
        self.x = self.x.drop(columns=list(self.left_out), errors="ignore")
        _check_predictors(self)

    def label_classes(self, kinds: Sequence[str]) -> None:
        """Classes such as 0.5 or a date become text, which every output format can hold."""
        for kind, name in zip(kinds, self.y.columns, strict=True):
            if kind == "categorical" and self.y[name].dtype.kind in "fM":
                self.y[name] = self.y[name].astype(str)


def read_study(
    path: Path,
    reading: dict[str, Any],
    targets: Sequence[str],
    drop: Sequence[str],
    categorical: Sequence[str],
    group: str | None = None,
    use: Sequence[str] = (),
) -> Study:
    left_out = dict.fromkeys(drop, "--drop") | ({} if group is None else {group: "--group"})
    for name in targets:
        if name in left_out or targets.count(name) > 1:
            raise ValueError(f"{name!r} is both --target and {left_out.get(name, '--target')}.")
    labelled = [*categorical] if group is None else [*categorical, group]
    frame = read_table(
        path,
        text_columns=set(drop) - {group},
        categories=dict.fromkeys(labelled, ()),
        required=[*targets, *left_out, *categorical, *use],
        **reading,
    )
    return _divide(path, frame, targets, group, left_out)


def read_like(study: Study, path: Path, reading: dict[str, Any]) -> Study:
    """Another table with the columns of `study`, each read as it was there."""
    known = pd.concat([study.x, study.y], axis=1)
    labels = {n: v.dropna().unique().tolist() for n, v in known.items() if kind_of(v) == "category"}
    group = None if study.groups is None else str(study.groups.name)
    left_out = {} if group is None else {group: "--group"}
    wanted = [*known.columns, *left_out]
    frame = read_table(
        path,
        columns=wanted,
        required=wanted,
        categories=labels | dict.fromkeys(left_out, ()),
        **reading,
    )
    return _divide(path, frame, list(study.y.columns), group, left_out)


def _divide(
    path: Path,
    frame: pd.DataFrame,
    targets: Sequence[str],
    group: str | None,
    left_out: dict[str, str],
) -> Study:
    complete = frame.dropna(subset=targets).reset_index(drop=True)
    if complete.empty:
        raise ValueError(f"{path.name} has no row with a value in {' and '.join(targets)}.")
    study = Study(
        name=path.name,
        x=complete.drop(columns=[*targets, *left_out]),
        y=pd.DataFrame({name: _as_without_gaps(complete[name]) for name in targets}),
        groups=None if group is None else complete[group],
        rows_without_target=len(frame) - len(complete),
        left_out=left_out,
    )
    _check_predictors(study)
    return study


def _as_without_gaps(values: pd.Series) -> pd.Series:
    """One gap makes class codes floats, which must not turn them into a measurement."""
    if values.dtype.kind == "b":
        return values.astype(bool)
    return values.astype("int64") if is_whole(values) and values.abs().max() < 2**53 else values


def _check_predictors(study: Study) -> None:
    if study.x.columns.empty:
        reasons = "".join(f" {name!r}: {why}." for name, why in study.left_out.items())
        raise ValueError(f"{study.name} has no column left to predict from.{reasons}")
