"""Learning an `Encoding` from training rows."""

import warnings
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from keras_msrl.data.columns import (
    Table,
    clock_of,
    kind_of,
    names_of,
    sample_rows,
    to_labels,
    to_numbers,
)
from keras_msrl.data.encoding import LARGEST, Column, Encoding, soften
from keras_msrl.data.labels import cleaned
from keras_msrl.data.people import identifies_people
from keras_msrl.data.strays import find_codes

MAX_COLUMNS = 20_000
MAX_INDICATORS = 32  # A column's most frequent categories that get a feature each.
MAX_CATEGORIES = 20_000
MAX_CONTEXT_LEVELS = 256
MIN_CATEGORY_ROWS = 5  # A rarer label could point to a person, and is not stored.
SAMPLE = 50_000
CENTRE_STEP = 2.0**-8  # Of the spread. A median is cut to it, so that it is no row's own value.
TAIL_ROWS, TAIL_MARGIN = 10, 1.5
BOUND_STEP = 1 / 32  # Bounds are rounded outwards to it, so that none is a row's own value.
_SIDES = np.array([[-1], [1]])
DAY = 86_400.0
CYCLES = (DAY, 7 * DAY, 365.2425 * DAY)


def learn_encoding(
    table: Table,
    name: str = "x",
    *,
    is_flat: bool = False,
    context: Collection[int] = (),
    rows: np.ndarray | None = None,
) -> Encoding:
    """Learn from `rows` of `table`, or from all of it. `context` is the columns conditioned on."""
    width, is_table = table.shape[-1], table.ndim == 2
    if not 1 <= width <= MAX_COLUMNS:
        raise ValueError(f"`{name}` must have 1 to {MAX_COLUMNS:,} columns. Received: {width:,}")
    names, row_shape = column_names(table, name, is_flat=is_flat), list(table.shape[1:])
    named = names_of(table) is not None and not is_flat
    if not is_table:
        table, rows = (table if rows is None else table[rows]).reshape(-1, width), None
    columns: list[Column] = []
    summaries: list[tuple] = []
    coded: list[int] = []
    codes: list[float] = []
    for index, (_, whole) in enumerate(pd.DataFrame(table, copy=False).items()):
        values = whole if rows is None else whole.iloc[rows]
        column = Column(names[index], kind_of(whole), is_context=index in context)
        columns.append(column)
        column.is_ignored = is_table and _is_unusable(column, values)
        if column.kind == "date":
            column.clock = clock_of(values)
        if column.kind == "category":
            _learn_categories(column, values)
            continue
        numbers = to_numbers(values)
        if column.is_context:
            column.levels = np.unique(numbers[np.isfinite(numbers)])
            _check_levels(column, len(column.levels))
        elif is_table and len(
            own := find_codes(sample_rows(numbers[np.isfinite(numbers)], SAMPLE))
        ):
            coded, codes = coded + [len(summaries)] * len(own), codes + own.tolist()
            numbers = numbers[~np.isin(numbers, own)]
        summaries.append(_summarise(numbers, column))
    centre, spread, gain, gaps, cycles = zip(*summaries, strict=True) if summaries else [()] * 5
    encoding = Encoding(
        columns=columns,
        named=named,
        row_shape=row_shape,
        scaled=True,
        allows_gaps=is_table,
        centre=np.array(centre),
        spread=np.array(spread),
        gain=np.array(gain),
        flagged=[index for index, has_gaps in enumerate(gaps) if has_gaps and is_table],
        cycle_columns=[index for index, own in enumerate(cycles) for _ in own],
        cycle_periods=[period for own in cycles for period in own],
        name=name,
        is_flat=is_flat,
        had_gaps=any(gaps),
        coded=coded,
        codes=codes,
    )
    return with_bounds(encoding, table, rows) if is_table else encoding


def with_bounds(encoding: Encoding, table: Table, rows: np.ndarray | None) -> Encoding:
    """Widen any bounds to what more rows of this kind would reach."""
    columns = zip(
        encoding.columns, pd.DataFrame(encoding.select(table), copy=False).items(), strict=True
    )
    numeric = [(column, values) for column, (_, values) in columns if column.kind != "category"]
    reaches = np.zeros((2, len(numeric))) if encoding.bounds is None else encoding.bounds * _SIDES
    codes = pd.Series(encoding.codes, dtype=float).groupby(np.array(encoding.coded, int)).agg(list)
    for at, (column, values) in enumerate(numeric):
        numbers = column.read(values if rows is None else values.iloc[rows])
        numbers = numbers[np.isfinite(numbers) & ~np.isin(numbers, codes.get(at, []))]
        if len(numbers):
            with np.errstate(over="ignore"):
                standard = np.clip(
                    (numbers - encoding.centre[at]) / encoding.spread[at], -LARGEST, LARGEST
                )
            reaches[:, at] = np.maximum(reaches[:, at], [_reach(-standard), _reach(standard)])
    return replace(encoding, bounds=reaches * _SIDES)


def _reach(values: np.ndarray) -> float:
    """It goes by how far the largest lies from the next few, so a time has hardly any margin."""
    count = min(TAIL_ROWS, len(values) // 4 + 1)
    inner, outer = np.partition(values, -count)[-count], values.max()
    return np.ceil(min(outer + TAIL_MARGIN * (outer - inner), LARGEST) / BOUND_STEP) * BOUND_STEP


def column_names(table: Table, name: str, *, is_flat: bool) -> list[str]:
    """The columns' own names, or else ones made from their input's."""
    return [name] if is_flat else names_of(table) or [f"{name}{i}" for i in range(table.shape[-1])]


def _is_unusable(column: Column, values: pd.Series) -> bool:
    is_text = column.kind == "category" and not isinstance(values.dtype, pd.CategoricalDtype)
    if is_text and not column.is_context and identifies_people(values):
        warnings.warn(
            f"Column {column.name!r} seems to identify people, so it is left out. Pass it as "
            "`groups` if a person has several rows. To use it, give it the dtype 'category'.",
            stacklevel=2,
        )
        return True
    return not values.count()


def _check_levels(column: Column, count: int) -> None:
    if count > MAX_CONTEXT_LEVELS:
        raise ValueError(
            f"`condition_on` takes categorical columns of at most {MAX_CONTEXT_LEVELS} values, "
            f"but {column.name!r} has {count:,}."
        )


def _summarise(numbers: np.ndarray, column: Column) -> tuple[float, float, float, bool, list]:
    """Centre, spread, gain, whether there are gaps, and the calendar cycles that are visible."""
    present = numbers[np.isfinite(numbers)]
    has_gaps = 0 < len(present) < len(numbers) and not column.is_context
    if len(present) == 0 or present.min() == present.max():
        return (present[0] if len(present) else 0.0), 1.0, 0.0, has_gaps, []
    sample = sample_rows(present, SAMPLE)
    sample = sample if sample.min() < sample.max() else present  # A rare value was left out.
    low, centre, high = np.quantile(sample, [0.25, 0.5, 0.75])
    distances = np.abs(sample - centre)
    # Outliers inflate the deviation, so a robust width bounds it; sparse columns have no IQR.
    robust = 1.5 * (high - low) or 2 * np.median(distances[distances > 0])
    with np.errstate(all="ignore"):
        spread = robust * min(np.std(np.clip((sample - centre) / robust, -1e9, 1e9)), 1.0)
        step = np.ldexp(CENTRE_STEP, np.frexp(spread)[1])
        centre -= np.fmod(centre, step)
        gain = 1 / np.std(soften(np, (sample - centre) / spread))
    cycles = []
    if column.kind == "date" and not column.is_context:
        span = present.max() - present.min()
        cycles = [p for p in CYCLES if span > 1.5 * p and np.ptp(sample % p) > 0.3 * p]
    return centre, spread, gain, has_gaps, cycles


def _learn_categories(column: Column, values: pd.Series) -> None:
    positions, texts = to_labels(values.iloc[:0] if column.is_ignored else values)
    counts = pd.Series(
        np.bincount(positions % len(texts), minlength=len(texts)), map(cleaned, texts)
    )
    counts = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    counts = counts[counts >= MIN_CATEGORY_ROWS].iloc[:MAX_CATEGORIES]
    column.labels = list(counts.index)
    if isinstance(values.dtype, pd.CategoricalDtype):
        column.accepts_numbers = values.dtype.categories.dtype.kind in "biuf"
    if column.is_context:
        _check_levels(column, len(counts))
    # The commonest label is the baseline, so that the indicators are not collinear.
    kept = len(counts) if column.is_context else min(len(counts), MAX_INDICATORS + 1)
    vectors = np.eye(len(counts) + 1, max(kept, 2))[:, 1:]
    vectors[-1] = counts.to_numpy() @ vectors[:-1] / len(values)  # An unseen label is average.
    column.vectors = vectors
