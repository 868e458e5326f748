"""Giving each column of text its type, without guessing between two readings."""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from keras_msrl.data.labels import GAP_MARKS
from keras_msrl.tables.cells import WEAK_GAP_MARKS, Column, all_match, blank_out, trim
from keras_msrl.tables.codes import holds_codes
from keras_msrl.tables.dates import read_dates
from keras_msrl.tables.labels import read_labels
from keras_msrl.tables.numbers import read_numbers

type Readings = dict[str, pa.Array]


def type_columns(
    columns: Sequence[Column],
    numeric: Collection[str],
    *,
    decimal: str | None,
    date_order: str | None,
    commas: bool,
) -> dict[str, pa.Array]:
    """Numbers, dates, booleans or labels. `commas` says that commas separate the file's cells."""
    typed: dict[str, pa.Array] = {}
    numbers: list[tuple[Column, Readings]] = []
    dates: list[tuple[Column, Readings]] = []
    for column in columns:
        cells = blank_out(trim(column.cells), GAP_MARKS + WEAK_GAP_MARKS)
        if cells.null_count == len(cells):
            labels = read_labels(column)
            typed[column.name] = labels if labels.null_count < len(cells) else cells.cast("double")
        elif all_match(cells, "(?i)true|false"):
            typed[column.name] = pc.equal(pc.ascii_lower(cells), "true")
        elif column.name not in numeric and holds_codes(column, cells):
            typed[column.name] = read_labels(column)
        elif readings := read_numbers(column, cells, decimal):
            numbers.append((column, readings))
        elif readings := read_dates(column, cells, date_order):
            dates.append((column, readings))
        else:
            typed[column.name] = read_labels(column)

    marks, orders = _evidence(numbers), _evidence(dates)
    for column, readings in numbers:
        # Between commas, 1.234 is a fraction unless another column says otherwise.
        usual = commas and pc.match_substring(column.cells, ".").true_count
        typed[column.name] = _choose(
            column, readings, marks | {"."} if usual else marks, "--decimal"
        )
    for column, readings in dates:
        typed[column.name] = _choose(column, readings, orders, "--date-order")
    return typed


def _evidence(columns: list[tuple[Column, Readings]]) -> set[str]:
    """The conventions that some column of the file can only be read with."""
    return {next(iter(readings)) for _, readings in columns if len(readings) == 1}


def _choose(column: Column, readings: Readings, evidence: set[str], option: str) -> pa.Array:
    if len(evidence) == 1 and (convention := next(iter(evidence))) in readings:
        return readings[convention]
    (first_name, first), *others = readings.items()
    for name, other in others:
        if other is not first and (index := pc.index(pc.equal(first, other), False).as_py()) >= 0:
            raise column.error(
                index,
                f"is ambiguous. Pass {option} {first_name!r} to read it as {first[index]}, "
                f"or {option} {name!r} for {other[index]}.",
            )
    return first
