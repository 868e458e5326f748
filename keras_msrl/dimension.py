"""The intrinsic dimension, by the cross-validated bisection of section 6.1."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_msrl.options import as_columns, check_count
from keras_msrl.records import record
from keras_msrl.significance import NothingFoundWarning, warn_if_nothing_found
from keras_msrl.splits import assign_folds
from keras_msrl.training_data import Dataset


@record
@dataclass
class DimensionSelection:
    """The chosen `dim`, and the held-out information in nats at each of the `dims` tried."""

    dim: int
    dims: np.ndarray
    information: np.ndarray
    standard_errors: np.ndarray
    found_information: bool  # If False, X says nothing about y, and `dim` is 1 for want of a 0.


def select_dimension(
    X: Any,
    y: Any,
    max_dim: int = 10,
    tolerance: float = 0.1,
    seed: int = 0,
    *,
    folds: int = 3,
    groups: Any = None,
    validation_data: Any = None,
    response: Any = "auto",
    condition_on: Any = None,
    hidden: Any = None,
    max_steps: int | None = None,
    verbose: bool = True,
) -> DimensionSelection:
    """The smallest dimension that keeps all but `tolerance` of the best information seen.

    Folds keep duplicate rows and `groups` together. With `validation_data`, each of `folds` fits
    uses all of X and is scored on that data instead. The other options are the estimators'.
    """
    from keras_msrl.table_fitting import trained

    if not 0 < tolerance < 1:
        raise ValueError(f"`tolerance` must lie between 0 and 1. Received: {tolerance!r}")
    data, rng = Dataset(X, y, response, groups), np.random.default_rng(seed)
    folds = check_count("folds", folds, least=2)
    if validation_data is None:
        fold_of_row = assign_folds(data.units, folds, rng)
        tests = [data.take(np.flatnonzero(fold_of_row == fold)) for fold in range(folds)]
        splits = [
            data.split(rng, rows=np.flatnonzero(fold_of_row != fold)) for fold in range(folds)
        ]
        tested_rows = len(fold_of_row)
    else:
        tests = [data.split(rng, validation_data).held_out] * folds
        splits, tested_rows = [data.split(rng) for _ in range(folds)], len(tests[0][0])
    # The reference does not change the information, so these fits do without one.
    options: dict[str, Any] = {
        "condition_on": as_columns(condition_on),
        "model_options": {"reference": None, "hidden": hidden},
        "steps": max_steps,
    }

    def information_by_fold(dim: int) -> np.ndarray:
        scores = []
        for fold, (split, test) in enumerate(zip(splits, tests, strict=True)):
            with (
                warnings.catch_warnings(action="ignore", category=NothingFoundWarning),
                trained(split, dim, seed=seed + fold, **options) as result,
            ):
                scores.append(result.information(*test))
        if verbose:
            print(f"Dimension {dim}: {np.mean(scores):.3f} nats held out", file=sys.stderr)
        return np.array(scores)

    upper = check_count("max_dim", max_dim)
    table = data.table
    if isinstance(table, np.ndarray) or all(dtype.kind in "iuf" for dtype in table.dtypes):
        upper = min(upper, table.shape[1])
    dim, curve = bisect(information_by_fold, upper, tolerance)
    dims = np.array(sorted(curve))
    scores = np.array([curve[each] for each in dims])
    found = not warn_if_nothing_found(scores.mean(axis=1).max(), tested_rows)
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
