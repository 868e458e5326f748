"""Setting aside test rows that neither training nor early stopping sees."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.study import Study
from keras_msrl.data.dataset import rare_labels
from keras_msrl.data.learn_response import choose_kinds
from keras_msrl.data.splits import assign_folds, hold_out, split_units

MIN_ROWS = 20


@dataclass
class Parts:
    training: Labelled
    groups: pd.Series | None
    validation: Labelled | None  # If None, the estimator takes its own from `training`.
    test: Labelled


def divide_rows(study: Study, kinds: list[str], validation: Study | None, seed: int) -> Parts:
    """Duplicates and groups stay together. Half of a validation table stops, and half tests."""
    if len(study.x) < MIN_ROWS:
        raise ValueError(
            f"{study.name} has {len(study.x)} rows with a target. Training and testing need at "
            f"least {MIN_ROWS}."
        )
    choose_kinds(study.y, kinds)  # Refuses a target that cannot be learned, before the wait.
    rng = np.random.default_rng(seed)
    if validation is None:
        if study.groups is not None and study.groups.nunique(dropna=False) < 3:
            raise ValueError("--group needs at least 3 groups: to train, to stop and to test.")
        kept, held = hold_out(split_units(study.x, study.groups), rare_labels(study.y, kinds), rng)
        groups = None if study.groups is None else study.groups.iloc[kept]
        return Parts(study.rows.take(kept), groups, None, study.rows.take(held))
    units = validation.x.index if validation.groups is None else validation.groups
    if units.nunique(dropna=False) < 2:
        what = "rows with a target" if validation.groups is None else "groups"
        raise ValueError(f"{validation.name} needs at least 2 {what}: to stop and to test.")
    is_test = assign_folds(split_units(validation.x, validation.groups), 2, rng) == 0
    stopping, test = validation.rows.take(~is_test), validation.rows.take(is_test)
    return Parts(study.rows, study.groups, stopping, test)
