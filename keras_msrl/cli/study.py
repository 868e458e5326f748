"""A table divided into predictors, targets and groups, with an account of how it was read."""

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from keras_msrl.cli.identifiers import (
    has_identifier_name,
    has_only_rare_labels,
    is_row_id,
    is_whole,
)
from keras_msrl.cli.labelled import Labelled
from keras_msrl.data.columns import kind_of
from keras_msrl.data.encoding import Encoding
from keras_msrl.data.learn_encoding import MIN_CATEGORY_ROWS
from keras_msrl.data.people import MIN_PEOPLE, identifies_people
from keras_msrl.data.responses import Classes
from keras_msrl.data.schema import Schema
from keras_msrl.tables import read_table


@dataclass
class Study:
    """Only rows that have a target and, if there are weights, a weight above zero."""

    name: str
    x: pd.DataFrame
    y: pd.DataFrame
    groups: pd.Series | None
    rows_without_target: int
    left_out: dict[str, str]  # The reason for each column that is neither in `x` nor in `y`.
    weights: pd.Series | None = None
    rows_without_weight: int = 0
    people: pd.Series | None = None  # Stands in for `groups`, in the training table alone.

    @property
    def rows(self) -> Labelled:
        return Labelled(
            self.x, self.y, None if self.weights is None else self.weights.to_numpy(float)
        )

    def leave_out_unusable(self, use: Collection[str]) -> None:
        """Row ids would let a model read the order of the file, and empty columns say nothing."""
        for name, values in self.x.items():
            if values.isna().all():
                self.left_out[name] = "empty"
            elif name in use:
                if kind_of(values) == "category":  # The estimator's sign that it is wanted.
                    self.x[name] = values.astype("category")
            elif is_row_id(values):
                self.left_out[name] = "looks like a row id; --use keeps it"
            elif identifies_people(values):
                self.left_out[name] = "identifies people; --use keeps it"
                if values.notna().all() and values.nunique() >= MIN_PEOPLE:
                    self.people = values
            elif has_only_rare_labels(values):
                self.left_out[name] = f"its labels have fewer than {MIN_CATEGORY_ROWS} rows each"
            elif has_identifier_name(name):
                warnings.warn(
                    f"column {name!r} is named like an id, and is used as a predictor. Pass it "
                    "as --group if it names patients, sites or the like, or as --drop or --use.",
                    stacklevel=2,
                )
            if name in self.left_out and _is_digits(values):
                self.left_out[name] += "; --numeric reads its codes as numbers"
        self.x = self.x.drop(columns=list(self.left_out), errors="ignore")
        _check_predictors(self)

    def label_classes(self, kinds: Sequence[str]) -> None:
        """Classes such as 0.5 or a date become text, which every output format can hold."""
        for kind, name in zip(kinds, self.y.columns, strict=True):
            if kind == "categorical" and self.y[name].dtype.kind in "fM":
                self.y[name] = self.y[name].astype(str).where(self.y[name].notna())


def read_study(
    path: Path,
    reading: dict[str, Any],
    targets: Sequence[str],
    drop: Sequence[str],
    categorical: Sequence[str],
    group: str | None = None,
    use: Sequence[str] = (),
    weight: str | None = None,
) -> Study:
    if weight is not None and weight in (group, *categorical):
        raise ValueError(f"{weight!r} is --weight, so it cannot be read as labels.")
    left_out = dict.fromkeys(drop, "--drop") | _roles(group, weight)
    for name in targets:
        if name in left_out or targets.count(name) > 1:
            raise ValueError(f"{name!r} is both --target and {left_out.get(name, '--target')}.")
    labelled = [*categorical] if group is None else [*categorical, group]
    frame = read_table(
        path,
        text_columns=set(drop) - {group, weight},
        categories=dict.fromkeys(labelled, ()),
        required=[*reading.get("numeric", ()), *targets, *left_out, *categorical, *use],
        **reading,
    )
    return _divide(path, frame, targets, left_out)


def read_like(study: Study, path: Path, reading: dict[str, Any]) -> Study:
    """Another table with the columns of `study`, each read as it was there."""
    known = pd.concat([study.x, study.y], axis=1)
    labels = {n: v.dropna().unique().tolist() for n, v in known.items() if kind_of(v) == "category"}
    group = None if study.groups is None else str(study.groups.name)
    left_out = _roles(group, None if study.weights is None else str(study.weights.name))
    labels |= dict.fromkeys(_roles(group, None), ())
    return _read_known(path, reading, list(study.x), list(study.y), labels, left_out)


def read_for(schema: Schema, path: Path, reading: dict[str, Any], weight: str | None) -> Study:
    """A table with the columns and targets of a trained model."""
    (encoding,), response = schema.encodings, schema.response
    names = [column.name for column in encoding.columns]
    if weight in (*names, *response.names):
        raise ValueError(f"{weight!r} is a column of the model, so it cannot be --weight.")
    labels = known_labels(encoding)
    for name, summary in zip(response.names, response.summaries, strict=True):
        if isinstance(summary, Classes) and kind_of(pd.Series(summary.labels)) == "category":
            labels[name] = summary.labels.tolist()
    return _read_known(path, reading, names, response.names, labels, _roles(None, weight))


def known_labels(encoding: Encoding) -> dict[str, list[str]]:
    return {c.name: c.labels for c in encoding.columns if c.kind == "category" or c.is_ignored}


def read_columns(
    path: Path, reading: dict[str, Any], names: list[str], labels: dict[str, Any]
) -> pd.DataFrame:
    """Those without `labels` were no codes in training, so they are none now."""
    options: dict[str, Any] = reading | {"numeric": names}
    return read_table(path, columns=names, required=names, categories=labels, **options)


def _read_known(
    path: Path,
    reading: dict[str, Any],
    predictors: list[str],
    targets: list[str],
    labels: dict[str, Any],
    left_out: dict[str, str],
) -> Study:
    frame = read_columns(path, reading, [*predictors, *targets, *left_out], labels)
    return _divide(path, frame, targets, left_out)


def _roles(group: str | None, weight: str | None) -> dict[str, str]:
    given = ((group, "--group"), (weight, "--weight"))
    return {name: option for name, option in given if name is not None}


def _divide(
    path: Path, frame: pd.DataFrame, targets: Sequence[str], left_out: dict[str, str]
) -> Study:
    group, weight = (
        next((name for name, why in left_out.items() if why == option), None)
        for option in ("--group", "--weight")
    )
    rows = with_target = frame.dropna(subset=targets, how="all")
    if empty := [name for name in targets if frame[name].isna().all()]:
        raise ValueError(f"{path.name} has no row with a value in {' and '.join(empty)}.")
    if weight is not None:
        rows = with_target[_checked_weights(with_target[weight], path) > 0]
    rows = rows.reset_index(drop=True)
    study = Study(
        name=path.name,
        x=rows.drop(columns=[*targets, *left_out]),
        y=pd.DataFrame({name: _as_without_gaps(rows[name]) for name in targets}),
        groups=None if group is None else rows[group],
        rows_without_target=len(frame) - len(with_target),
        left_out=left_out,
        weights=None if weight is None else rows[weight],
        rows_without_weight=len(with_target) - len(rows),
    )
    _check_predictors(study)
    return study


def _checked_weights(values: pd.Series, path: Path) -> pd.Series:
    where = f"The weights in column {values.name!r} of {path.name}"
    if kind_of(values) not in ("number", "boolean"):
        raise ValueError(f"{where} must be numbers, but one is {values.dropna().iloc[0]!r}.")
    numbers = values.astype(float)
    if len(bad := numbers[~numbers.between(0, math.inf, inclusive="left")]):
        found = "blank" if math.isnan(bad.iloc[0]) else f"{bad.iloc[0]:g}"
        raise ValueError(
            f"{where} must be 0 or more, but that of row {bad.index[0] + 1} is {found}."
        )
    if not numbers.any():
        raise ValueError(f"{where} are all zero.")
    return numbers


def _as_without_gaps(values: pd.Series) -> pd.Series:
    """One gap makes class codes floats, which must not turn them into a measurement."""
    is_complete, present = values.notna().all(), values.dropna()
    if values.dtype.kind == "b":
        return values.astype(bool if is_complete else "boolean")
    if is_whole(present) and present.abs().max() < 2**53:
        return values.astype("int64" if is_complete else "Int64")
    return values


def _is_digits(values: pd.Series) -> bool:
    return kind_of(values) == "category" and values.dropna().astype(str).str.isdecimal().all()


def _check_predictors(study: Study) -> None:
    if study.x.columns.empty:
        reasons = "".join(f" {name!r}: {why}." for name, why in study.left_out.items())
        raise ValueError(f"{study.name} has no column left to predict from.{reasons}")
