"""Choosing the columns that together say what a table says about y."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl._utils.checks import check_count
from keras_msrl.information.conditional import (
    FALSE_ALARM_RATE,
    Conditioned,
    sample_sides,
)
from keras_msrl.information.contrast import read_thoroughly
from keras_msrl.information.evidence import Evidence, pvalue_of
from keras_msrl.information.inputs import MAX_GIVEN_COLUMNS, read_sides, varying
from keras_msrl.information.regression import is_measurement
from keras_msrl.tsp.columns import Column, Sample
from keras_msrl.tsp.reduction import read_best

ALPHA = 0.05
MAX_CHOSEN = 30
MAX_CANDIDATES = 20_000


def select_columns(
    X: Any,
    y: Any,
    seed: int | None = 0,
    *,
    given: Any = None,
    alpha: float = ALPHA,
    max_columns: int = MAX_CHOSEN,
) -> pd.DataFrame:
    """The chosen columns in order, by name or position, with "added_nats" and "p_value".

    The nats are those beyond the earlier columns and `given`. The p-value is for what a column
    adds to all the other chosen ones, and allows for the number of columns in `X`. `alpha` is
    the chance of choosing a column that adds nothing.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"`alpha` must lie between 0 and 1. Received: {alpha!r}")
    check_count("max_columns", max_columns, most=MAX_GIVEN_COLUMNS // 2)
    x, target, known = sample_sides(seed, *read_sides(MAX_CANDIDATES, X=X, y=y, given=given))
    pvalues = search(x, target, known, alpha, max_columns)
    nats = added_nats([x[at] for at in pvalues], target, known, seed)
    names = pd.Index(getattr(X, "columns", range(len(x))), name="column")
    columns = {"added_nats": nats, "p_value": list(pvalues.values())}
    return pd.DataFrame(columns, index=names[list(pvalues)], dtype=float)


@one_blas_thread
def score_each(X: Any, y: Any, given: Any, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
    """What each column alone adds to `given`, in nats, and its p-value."""
    x, target, known = sample_sides(seed, *read_sides(MAX_CANDIDATES, X=X, y=y, given=given))
    nats, pvalues, tested = np.zeros(len(x)), np.ones(len(x)), [len(c.values) > 1 for c in x]
    pvalues[tested] = list(map(pvalue_of, Evidence.about(target, known).of_each(varying(x))))
    for at in np.flatnonzero(pvalues < FALSE_ALARM_RATE):
        nats[at] = Conditioned([x[at]], target, known).read().information
    return nats, pvalues


@one_blas_thread
def search(
    x: list[Column], y: list[Column], given: list[Column], alpha: float, most: int
) -> dict[int, float]:
    """Positions in `x` with their p-values. Columns enter alone or in pairs, and may leave."""
    y = varying(y)
    candidates = [at for at, column in enumerate(x) if y and len(column.values) > 1]

    def beyond(positions: list[int]) -> Evidence:
        return Evidence.about(y, given + [x[at] for at in positions])

    # Half of `alpha` goes to single columns, and half to pairs.
    least, tries = np.log(alpha / 2), np.log(max(len(candidates), 1))
    chosen: list[int] = []
    while len(chosen) < most and (rest := [at for at in candidates if at not in chosen]):
        evidence, columns = beyond(chosen), [x[at] for at in rest]
        logs = evidence.of_each(columns) + tries
        log_p, best = logs.min(), [int(logs.argmin())]
        if log_p >= least and len(chosen) + 2 <= most:
            log_p, best = evidence.of_best_pair(columns)
        if log_p >= least:
            break
        chosen += [rest[at] for at in best]

    found: dict[int, float] = {}
    for at in list(chosen):
        found[at] = beyond([other for other in chosen if other != at]).of_each([x[at]])[0] + tries
        if found[at] >= np.log(alpha):
            chosen.remove(at)
    return {at: pvalue_of(found[at]) for at in chosen}


def added_nats(
    x: list[Column], y: list[Column], given: list[Column], seed: int | None
) -> list[float]:
    """What each column adds to `given` and to those before it."""
    if all(map(is_measurement, y)):
        return [Conditioned([x[at]], y, given + x[:at]).read().information for at in range(len(x))]
    # Such a y stays the same whatever is given, so each total serves twice. Many classes need
    # more directions than a tree has room for.
    has_classes = any(column.scale == "labels" and len(column.values) > 3 for column in y)
    way = partial(read_thoroughly, seed=seed) if has_classes else read_best
    sides = (given + x[:count] for count in range(len(x) + 1))
    totals = [way(Sample.of(side, y)).information if side else 0.0 for side in sides]
    return np.diff(np.maximum.accumulate(totals)).tolist()
