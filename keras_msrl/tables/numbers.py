"""Numbers as people type them. A column's readings are keyed by decimal mark."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_msrl.tables.cells import (
    Column,
    all_match,
    fold_width,
    matches,
    mismatches,
    mostly_match,
    try_cast,
)

_GROUP_MARKS = {
    ".": "[, '\N{RIGHT SINGLE QUOTATION MARK}]",
    ",": "[. '\N{RIGHT SINGLE QUOTATION MARK}]",
}
_CURRENCY = "[$€£¥₹]"


def _pattern(decimal: str) -> str:
    group, mark = _GROUP_MARKS[decimal], re.escape(decimal)
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"[+-]?(?:(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


_NUMBER_IN = {decimal: _pattern(decimal) for decimal in _GROUP_MARKS}
NUMBER = "|".join(_NUMBER_IN.values())
_DECORATED = rf"[-(<>~]? ?{_CURRENCY}? ?(?:{NUMBER}) ?(?:%|{_CURRENCY})?[-)]?"
_THOUSANDS_OR_FRACTION = r"[+-]?(?:\d+|[1-9]\d{0,2}\.\d{3})"


def plain_numbers(cells: pa.Array) -> pa.Array | None:
    """Integers or floats, if every cell is written as a program would write it."""
    floats = try_cast(cells, pa.float64())
    if floats is None:
        return None
    integers = try_cast(cells, pa.int64())
    return floats if integers is None else integers


def read_numbers(
    column: Column, cells: pa.Array, decimal: str | None
) -> dict[str, pa.Array] | None:
    """The column under each decimal mark that fits it, or None if it does not hold numbers."""
    plain = plain_numbers(cells)
    if plain is not None:
        typed = _typed_cells(column, cells)
        if pa.types.is_integer(plain.type) or not pc.match_substring(typed, ".").true_count:
            return dict.fromkeys(_NUMBER_IN, plain)
        if decimal == "." or (decimal is None and not all_match(typed, _THOUSANDS_OR_FRACTION)):
            return {".": plain}
    cells = fold_width(cells)
    if not mostly_match(cells, _DECORATED):
        _refuse_units(column, cells)
        return None
    cells = _undecorated(cells)
    percent = all_match(cells, ".*%")
    if percent:
        cells = pc.utf8_rtrim(cells, " %")
    typed = _typed_cells(column, cells)
    strays = {mark: mismatches(typed, _NUMBER_IN[mark]) for mark in decimal or _NUMBER_IN}
    readings = {
        mark: plain_numbers(pc.coalesce(_canonical(typed, mark), cells))
        for mark in strays
        if not len(strays[mark])
    }
    if not readings:
        raise _stray_error(column, cells, strays)
    if percent:
        return {mark: pc.divide(values, 100.0) for mark, values in readings.items()}
    return readings


def _typed_cells(column: Column, cells: pa.Array) -> pa.Array:
    """Without the cells that a workbook stores as numbers, which no decimal mark can change."""
    return (
        cells if column.stored_numbers is None else pc.if_else(column.stored_numbers, None, cells)
    )


def _undecorated(cells: pa.Array) -> pa.Array:
    """(5) and 5- as -5, and without a currency sign, provided that the column has only one."""
    signs = pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})").drop_null().field("sign").unique()
    if len(signs) == 1:
        cells = pc.replace_substring_regex(cells, f" ?{_CURRENCY} ?", "")
    return pc.replace_substring_regex(cells, r"^(?:\((.+)\)|(.+)-)$", r"-\1\2")


def _canonical(cells: pa.Array, decimal: str) -> pa.Array:
    ungrouped = pc.replace_substring_regex(cells, _GROUP_MARKS[decimal], "")
    return pc.replace_substring(ungrouped, decimal, ".")


def _stray_error(column: Column, cells: pa.Array, strays: dict[str, np.ndarray]) -> ValueError:
    mark = min(strays, key=lambda mark: len(strays[mark]))
    index = strays[mark][0]
    if not matches(cells[index : index + 1], NUMBER)[0]:
        return column.stray_error(index, "number")
    return column.error(
        index,
        f"is not a number when the decimal mark is {mark!r}. Use one mark throughout, "
        f"and name it with --decimal, or pass --categorical {column.name!r}.",
    )


def _refuse_units(column: Column, cells: pa.Array) -> None:
    """Measurements such as "12 kg" would otherwise pass for labels."""
    values = pc.unique(cells.drop_null())
    parts = pc.extract_regex(values, rf"^(?:{NUMBER}) ?(?P<unit>[\pL°][\pL°/.]{{0,7}}[23]?)$")
    units = pc.value_counts(parts.drop_null().field("unit")).to_pylist()
    for unit in units:
        if unit["counts"] > max(2, len(values) / 2):
            raise column.error(
                matches(cells, rf"(?:{NUMBER}) ?\Q{unit['values']}\E").argmax(),
                f"is a number with a unit. Remove {unit['values']!r} from the cells, or pass "
                f"--categorical {column.name!r} to read the column as labels.",
            )
