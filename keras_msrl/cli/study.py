"""A table divided into predictors, targets and groups, with an account of how it was read."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from keras_msrl.cli.identifiers import (
    has_identifier_name,
    has_only_rare_labels,
    is_row_id,
    is_whole,
)
from keras_msrl.cli.intake import Intake
from keras_msrl.cli.labelled import Labelled
from keras_msrl.data.columns import kind_of
from keras_msrl.data.encoding import Encoding
from keras_msrl.data.learn_encoding import MIN_CATEGORY_ROWS
from keras_msrl.data.learn_response import MAX_CLASSES
from keras_msrl.data.people import MIN_PEOPLE, identifies_people
from keras_msrl.data.responses import Classes
from keras_msrl.data.rows import Rest
from keras_msrl.data.schema import Schema
from keras_msrl.tables.samples import joined


class Study:
    """Of one `frame`: all the rows that `intake` has, or a random sample of them."""

    def __init__(
        self,
        intake: Intake,
        frame: pd.DataFrame,
        targets: Sequence[str],
        left_out: dict[str, str],
    ) -> None:
        self.intake, self.name, self._frame = intake, intake.name, frame
        self.left_out = dict(left_out)  # The reason for each column that is not in `x` or `y`.
        self.x = frame.drop(columns=[*targets, *left_out])
        self.y = pd.DataFrame({name: _as_without_gaps(frame[name]) for name in targets})
        self.groups, self.weights = (
            None if (name := _named_by(option, left_out)) is None else frame[name]
            for option in ("--group", "--weight")
        )
        self.people: pd.Series | None = None  # Stands in for `groups`, in training alone.
        _check_predictors(self)

    @property
    def rows(self) -> Labelled:
        return Labelled(
            self.x, self.y, None if self.weights is None else self.weights.to_numpy(float)
        )

    @property
    def kept_together(self) -> pd.Series | None:
        return self.people if self.groups is None else self.groups

    @property
    def is_sample(self) -> bool:
        return len(self.intake.samples) > 1

    def others(self) -> Iterator[pd.DataFrame]:
        return (self.intake.samples[number] for number in range(1, len(self.intake.samples)))

    def of(self, frame: pd.DataFrame) -> "Study":
        return Study(self.intake, frame, list(self.y), self.left_out)

    def with_every_label(self, targets: Sequence[str]) -> "Study":
        """A sample gains one row for each value of these targets that it lacks."""
        frame = self._frame
        for other in self.others() if targets else ():
            for name in targets:
                is_new = other[name].notna() & ~other[name].isin(frame[name].unique())
                if is_new.any():
                    new = other[is_new].drop_duplicates(name).head(MAX_CLASSES)
                    frame = joined([frame, new], list(frame)).reset_index(drop=True)
            targets = [name for name in targets if frame[name].nunique() <= MAX_CLASSES]
        return self if frame is self._frame else self.of(frame)

    def rest(self, kinds: Sequence[str]) -> Rest | None:
        """The other samples, as `Estimator.learn` takes them."""
        if not self.is_sample:
            return None
        classes = {
            name: dict(zip(self._frame[name], self.y[name], strict=True))
            for name, kind in zip(self.y, kinds, strict=True)
            if kind == "categorical" and self.y[name].dtype.kind not in "iub"
        }

        def load(number: int) -> tuple:
            frame = self.intake.samples[number + 1]
            y = self.of(frame).y.assign(**{n: frame[n].map(own) for n, own in classes.items()})
            weight, groups = (
                None if own is None else frame[own.name]
                for own in (self.weights, self.kept_together)
            )
            return frame[list(self.x)], y.squeeze(axis="columns"), weight, groups

        return Rest(self.intake.rows - len(self.x), len(self.intake.samples) - 1, load)

    def leave_out_unusable(self, use: Collection[str]) -> None:
        """Row ids would let a model read the order of the file, and empty columns say nothing."""
        for name, values in self.x.items():
            if values.isna().all():
                self.left_out[name] = "empty"
            elif name in use:
                if kind_of(values) == "category":  # The estimator's sign that it is wanted.
                    self.x[name] = values.astype("category")
            elif is_row_id(values, len(values) / self.intake.rows):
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
    options = {
        "text_columns": set(drop) - {group, weight},
        "categories": dict.fromkeys(labelled, ()),
        "required": [*reading.get("numeric", ()), *targets, *left_out, *categorical, *use],
    }
    return _read(path, reading | options, targets, left_out)


def read_like(study: Study, path: Path, reading: dict[str, Any]) -> Study:
    """Another table with the columns of `study`, each read as it was there."""
    known = pd.concat([study.x, study.y], axis=1)
    labels = {n: v.dropna().unique().tolist() for n, v in known.items() if kind_of(v) == "category"}
    group = None if study.groups is None else str(study.groups.name)
    left_out = _roles(group, None if study.weights is None else str(study.weights.name))
    labels |= dict.fromkeys(_roles(group, None), ())
    options = known_columns([*known, *left_out], labels)
    return _read(path, reading | options, list(study.y), left_out)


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
    left_out = _roles(None, weight)
    options = known_columns([*names, *response.names, *left_out], labels)
    return _read(path, reading | options, response.names, left_out)


def known_labels(encoding: Encoding) -> dict[str, list[str]]:
    return {c.name: c.labels for c in encoding.columns if c.kind == "category" or c.is_ignored}


def known_columns(names: list[str], labels: dict[str, Any]) -> dict[str, Any]:
    """For `read_table`. Columns without `labels` were no codes in training, so are none now."""
    return {"columns": names, "required": names, "numeric": names, "categories": labels}


def _read(
    path: Path, options: dict[str, Any], targets: Sequence[str], left_out: dict[str, str]
) -> Study:
    intake = Intake(path, options, targets, _named_by("--weight", left_out))
    return Study(intake, intake.samples[0], targets, left_out)


def _roles(group: str | None, weight: str | None) -> dict[str, str]:
    given = ((group, "--group"), (weight, "--weight"))
    return {name: option for name, option in given if name is not None}


def _named_by(option: str, left_out: dict[str, str]) -> str | None:
    return next((name for name, why in left_out.items() if why == option), None)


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
