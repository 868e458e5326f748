"""Setting aside test rows that neither training nor early stopping sees."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_msrl.cli.study import Study
from keras_msrl.report.quality import Rows
from keras_msrl.splits import assign_folds, split_units
from keras_msrl.training_data import Dataset

MIN_ROWS = 20


@dataclass
class Parts:
    training: Rows
    groups: pd.Series | None
    validation: Rows | None  # If None, the estimator takes its own from `training`.
    test: Rows


def divide_rows(study: Study, kinds: list[str], validation: Study | None, seed: int) -> Parts:
    """Duplicates and groups stay together. Half of a validation table stops, and half tests."""
    if len(study.x) < MIN_ROWS:
        raise ValueError(
            f"{study.name} has {len(study.x)} rows with a target. Training and testing need at "
            f"least {MIN_ROWS}."
        )
    rng = np.random.default_rng(seed)
    if validation is None:
        if study.groups is not None and study.groups.nunique(dropna=False) < 3:
            raise ValueError("--group needs at least 3 groups: to train, to stop and to test.")
        split = Dataset(study.x, study.y, kinds, study.groups).split(rng)
        is_training = np.isin(np.arange(len(study.x)), split.rows)
        groups = None if study.groups is None else study.groups[is_training]
        return Parts(_take(study, is_training), groups, None, _take(study, ~is_training))
    units = validation.x.index if validation.groups is None else validation.groups
    if units.nunique(dropna=False) < 2:
        what = "rows with a target" if validation.groups is None else "groups"
        raise ValueError(f"{validation.name} needs at least 2 {what}: to stop and to test.")
    is_test = assign_folds(split_units(validation.x, validation.groups), 2, rng) == 0
    stopping, test = _take(validation, ~is_test), _take(validation, is_test)
    return Parts((study.x, study.y), study.groups, stopping, test)


def _take(study: Study, is_taken: np.ndarray) -> Rows:
    return study.x[is_taken], study.y[is_taken]
