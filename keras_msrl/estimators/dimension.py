"""The intrinsic dimension, by the cross-validated bisection of section 6.1."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_msrl._utils.checks import check_count
from keras_msrl._utils.forks import refuse_forked_child
from keras_msrl._utils.native_log import without_chatter
from keras_msrl._utils.records import record
from keras_msrl.data.columns import Table, as_table
from keras_msrl.data.dataset import Dataset, Kinds, the_table
from keras_msrl.data.rows import Rows, as_rows, as_validation
from keras_msrl.data.splits import assign_folds
from keras_msrl.fitting.settings import Settings
from keras_msrl.layers.options import as_columns
from keras_msrl.prediction.significance import verdict_withheld, warn_if_nothing_found

MAX_DIM, TOLERANCE, FOLDS = 10, 0.1, 3
MAX_DEFAULT_DIM = 8


@record
@dataclass
class DimensionSelection:
    """The chosen `dim`, and the held-out information in nats at each of the `dims` tried."""

    dim: int
    dims: np.ndarray
    information: np.ndarray
    standard_errors: np.ndarray
    found_information: bool  # If False, X says nothing about y, and `dim` is 1 for want of a 0.


def default_dim(y: Table, kinds: Kinds) -> int:
    """One number for each continuous column, and about as many as tell its classes apart."""
    frame = pd.DataFrame(y)
    counts = (
        [frame.shape[1]]
        if isinstance(kinds, str)
        else [  # A one-hot matrix.
            values.nunique() if kind == "categorical" else 2
            for kind, (_, values) in zip(kinds, frame.items(), strict=True)
        ]
    )
    needed = sum(min(count - 1, (count - 1).bit_length() + 3) for count in counts)
    return int(np.clip(needed, 2, MAX_DEFAULT_DIM))


def select_dimension(
    X: Any,
    y: Any,
    max_dim: int = MAX_DIM,
    tolerance: float = TOLERANCE,
    seed: int = 0,
    *,
    folds: int = FOLDS,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    validation_data: tuple | None = None,
    response: Kinds = "auto",
    condition_on: Sequence[int | str] | None = None,
    hidden: Sequence[int] | None = None,
    max_steps: int | None = None,
    verbose: bool = True,
) -> DimensionSelection:
    """The smallest dimension that keeps all but `tolerance` of the best information seen.

    Folds keep duplicate rows and `groups` together. With `validation_data`, each of `folds` fits
    uses all of X and is scored on that data instead. The other options are the estimators'.
    """
    if not 0 < tolerance < 1:
        raise ValueError(f"`tolerance` must lie between 0 and 1. Received: {tolerance!r}")
    return choose_dimension(
        Dataset.of(as_rows(as_table(X, "X"), y, sample_weight), response, groups),
        Settings(condition_on=as_columns(condition_on), hidden=hidden, steps=max_steps),
        max_dim=check_count("max_dim", max_dim),
        tolerance=tolerance,
        folds=check_count("folds", folds, least=2),
        test=None if validation_data is None else as_validation(validation_data),
        seed=seed,
        verbose=verbose,
    )


def choose_dimension(
    data: Dataset,
    like: Settings,
    *,
    max_dim: int = MAX_DIM,
    tolerance: float = TOLERANCE,
    folds: int = FOLDS,
    test: Rows | None = None,
    seed: int,
    verbose: bool,
) -> DimensionSelection:
    refuse_forked_child()
    with without_chatter:
        from keras_msrl.fitting.run import train

    tests, parts, tested = [test] * folds, [data.rows] * folds, test or data.rows
    if test is None:
        assert data.rows.units is not None
        if (count := len(np.unique(data.rows.units))) < folds:
            raise ValueError(f"{folds} folds need as many groups, but there are {count}.")
        fold_of_row = assign_folds(data.rows.units, folds, np.random.default_rng(seed))
        tests = [data.rows.take(np.flatnonzero(fold_of_row == fold)) for fold in range(folds)]
        parts = [data.rows.take(np.flatnonzero(fold_of_row != fold)) for fold in range(folds)]
    # A reference would not change which dimension is enough. Members can use spare coordinates
    # each in its own way, and their mean would then understate a wide R.
    settings = Settings(None, data.kinds, like.condition_on, like.hidden, like.steps, members=1)

    def information_by_fold(dim: int) -> np.ndarray:
        with verdict_withheld():
            scores = [
                train(part, None, dim, settings, seed=seed + fold, test=own).information
                for fold, (part, own) in enumerate(zip(parts, tests, strict=True))
            ]
        if verbose:
            print(f"Dimension {dim}: {np.mean(scores):.3f} nats held out", file=sys.stderr)
        return np.array(scores)

    upper, table = max_dim, the_table(data.rows)
    if isinstance(table, np.ndarray) or all(dtype.kind in "iuf" for dtype in table.dtypes):
        upper = min(upper, table.shape[1])
    dim, curve = bisect(information_by_fold, upper, tolerance)
    dims = np.array(sorted(curve))
    scores = np.array([curve[each] for each in dims])
    found = not warn_if_nothing_found(scores.mean(axis=1).max(), tested.independent_count)
    errors = scores.std(axis=1, ddof=1) / np.sqrt(folds)
    return DimensionSelection(dim if found else 1, dims, scores.mean(axis=1), errors, found)


def bisect(
    estimate: Callable[[int], np.ndarray], upper: int, tolerance: float
) -> tuple[int, dict[int, np.ndarray]]:
    """Compares with the best estimate so far: the paper's moving baseline compounds tolerance."""
    curve = {upper: estimate(upper)}
    while True:
        best = max(scores.mean() for scores in curve.values())
        enough = best - tolerance * abs(best)
        high = min(dim for dim, scores in curve.items() if scores.mean() >= enough)
        low = max((dim for dim in curve if dim < high), default=0) + 1
        if low == high:
            return high, curve
        middle = (low + high) // 2
        curve[middle] = estimate(middle)
