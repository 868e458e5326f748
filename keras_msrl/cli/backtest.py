"""Where a date is a predictor: the latest rows, and the earlier ones that may predict them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_msrl.cli.labelled import Labelled
from keras_msrl.data.columns import kind_of, to_numbers
from keras_msrl.data.learn_response import choose_kinds
from keras_msrl.data.rows import as_rows
from keras_msrl.data.splits import assign_folds, with_units

LATEST_SHARE = 0.2
MIN_EARLIER_ROWS, MIN_LATEST_ROWS = 16, 4
UNIT_FOLDS = 5


@dataclass
class Backtest:
    column: str
    since: pd.Timestamp
    earlier: Labelled
    groups: pd.Series | None  # Of the earlier rows.
    latest: Labelled


def plan_backtest(rows: Labelled, groups: pd.Series | None, kinds: list[str]) -> Backtest | None:
    """By the column whose dates are the latest, as a sale's are beside a birth's."""
    dates = {str(n): to_numbers(own) for n, own in rows.x.items() if kind_of(own) == "date"}
    by_recency = sorted(dates, key=lambda name: -np.nanmedian(dates[name]))
    plans = (_by_column(rows, groups, kinds, name, dates[name]) for name in by_recency)
    return next(filter(None, plans), None)


def _by_column(
    rows: Labelled, groups: pd.Series | None, kinds: list[str], name: str, times: np.ndarray
) -> Backtest | None:
    start = np.nanquantile(times, 1 - LATEST_SHARE, method="lower")
    is_late = times > start if (times > start).any() else times == start
    # A record or group that has rows on both sides must give up those on one side.
    units = with_units(as_rows(*rows), groups).units
    assert units is not None
    spans = np.isin(units, np.intersect1d(units[is_late], units[~is_late]))
    is_test = is_late.copy()
    if spans.any():
        is_test[spans] &= assign_folds(units[spans], UNIT_FOLDS, np.random.default_rng(0)) == 0
    is_earlier = ~is_late & ~np.isin(units, units[is_test])
    earlier, latest = rows.take(is_earlier), rows.take(is_test)
    own_groups = None if groups is None else groups[is_earlier]
    if is_earlier.sum() < MIN_EARLIER_ROWS or is_test.sum() < MIN_LATEST_ROWS:
        return None
    if len(np.unique(units[is_earlier])) < 3 or not _is_testable(earlier.y, latest.y, kinds):
        return None
    return Backtest(name, latest.x[name].min(), earlier, own_groups, latest)


def _is_testable(earlier: pd.DataFrame, latest: pd.DataFrame, kinds: list[str]) -> bool:
    try:
        choose_kinds(earlier, kinds)
    except ValueError:  # The earlier rows have nothing to learn from.
        return False
    return all(
        (latest[name].notna() & (kind == "continuous" or latest[name].isin(earlier[name]))).any()
        for name, kind in zip(earlier, kinds, strict=True)
    )
