"""Which rows train, which stop the training, and which test it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_msrl.cli.backtest import Backtest, plan_backtest
from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.study import Study
from keras_msrl.data.learn_response import choose_kinds
from keras_msrl.data.rows import Rest, as_rows
from keras_msrl.data.splits import assign_folds, with_units

MIN_ROWS = 20


@dataclass
class Parts:
    training: Labelled
    groups: pd.Series | None
    validation: Labelled | None  # If None, the members' folds stop the training.
    test: Labelled | None  # If None, those folds test it.
    backtest: Backtest | None = None  # If there is one, it gives the figures in their place.
    rest: Rest | None = None  # More rows that train, if `training` is a sample.

    @property
    def training_rows(self) -> int:
        return len(self.training.x) + (self.rest.rows if self.rest else 0)


def divide_rows(study: Study, kinds: list[str], validation: Study | None, seed: int) -> Parts:
    """Duplicates and groups stay together. Half of a validation table stops, and half tests."""
    if len(study.x) < MIN_ROWS:
        raise ValueError(
            f"{study.name} has {len(study.x)} rows with a target. Training and testing need at "
            f"least {MIN_ROWS}."
        )
    choose_kinds(study.y, kinds)  # Refuses a target that cannot be learned, before the wait.
    groups, rest = study.kept_together, study.rest(kinds)
    if validation is None:
        if study.groups is not None and study.groups.nunique(dropna=False) < 3:
            raise ValueError(
                "--group needs at least 3 groups, so that each can be left out in turn."
            )
        return Parts(study.rows, groups, None, None, plan_backtest(study.rows, groups, kinds), rest)
    units = validation.x.index if validation.groups is None else validation.groups
    if units.nunique(dropna=False) < 2:
        what = "rows with a target" if validation.groups is None else "groups"
        raise ValueError(f"{validation.name} needs at least 2 {what}: to stop and to test.")
    linked = with_units(as_rows(*validation.rows), validation.groups).units
    assert linked is not None
    is_test = assign_folds(linked, 2, np.random.default_rng(seed)) == 0
    stopping, test = validation.rows.take(~is_test), validation.rows.take(is_test)
    return Parts(study.rows, groups, stopping, test, rest=rest)
