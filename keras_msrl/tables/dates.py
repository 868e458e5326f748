"""Dates and times as people type them. A column's readings are keyed by date order."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_msrl.tables.cells import (
    Column,
    all_match,
    fold_width,
    mismatches,
    mostly_match,
    present,
    try_cast,
)

TIMESTAMP = pa.timestamp("us")
_UNAMBIGUOUS = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d"]
DATE_ORDERS = {
    "dmy": ["%d %m %Y", "%d %m %y", "%d %b %y", "%b %d %y"],
    "mdy": ["%m %d %Y", "%m %d %y", "%d %b %y", "%b %d %y"],
    "ymd": ["%y %m %d", "%y %b %d"],
}

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DAYS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",  # Not 1.2.10, which is a version.
    rf"\d{{1,4}}[-/. ]+(?:{_MONTH})[-/., ]+\d{{1,4}}",
    rf"(?:{_MONTH})[-/. ]+\d\d?[-/, ]+\d{{2,4}}",
]
DATE = (
    rf"(?i)(?P<day>{'|'.join(_DAYS)})"
    r"(?:[t, ]+(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_DOTTED_TIME = (
    r"(?:[01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d"  # Labels, as 18:00:00 is, unless all are dates.
)
NEAR_YEARS, LONGEST_FUTURE = 5, 40


def read_dates(column: Column, cells: pa.Array, order: str | None) -> dict[str, pa.Array] | None:
    """The column under each date order that fits it, or None if it does not hold dates."""
    iso = try_cast(cells, TIMESTAMP)
    if iso is not None:
        return dict.fromkeys(DATE_ORDERS, iso)
    cells = fold_width(cells)
    if not mostly_match(cells, DATE):
        return None
    is_clock = all_match(cells, _DOTTED_TIME)
    if len(strays := mismatches(cells, DATE)):
        if is_clock:
            return None
        raise column.stray_error(strays[0], "date")
    distinct = cells.dictionary_encode()
    parts = pc.extract_regex(distinct.dictionary, f"^(?:{DATE})$")
    days, times = parts.field("day").dictionary_encode(), _time_of_day(parts)
    # Every spelling becomes "31 1 2024" or "31 jan 2024".
    words = pc.replace_substring_regex(days.dictionary, r"[-/., ]+", " ")
    words = pc.replace_substring_regex(words, r"([A-Za-z]{3})[A-Za-z]+", r"\1")
    readings = {
        name: pc.add(_midnights(words, name).take(days.indices), times).take(distinct.indices)
        for name in ([order] if order else DATE_ORDERS)
    }
    fitting = {name: got for name, got in readings.items() if got.null_count == cells.null_count}
    if not fitting and is_clock:
        return None
    if not fitting:
        best = min(readings, key=lambda name: readings[name].null_count)
        raise column.error(
            np.argmax(present(cells) & ~present(readings[best])),
            f"is not a date in the order {best}. Correct it, or pass another --date-order, "
            f"or --categorical {column.name!r}.",
        )
    zone = _zone(parts)
    return {name: got.cast(pa.timestamp(TIMESTAMP.unit, zone)) for name, got in fitting.items()}


def _zone(parts: pa.StructArray) -> str | None:
    """An offset that the cells name, by preference not UTC's. The instants are the same in any."""
    named = pa.table({name: parts.field(name) for name in ("zone", "zone_minute", "utc")})
    rows = named.group_by(named.column_names).aggregate([]).to_pylist()
    offsets = [f"{row['zone']}:{row['zone_minute'] or '00'}" for row in rows if row["zone"]]
    in_utc = "UTC" if offsets or any(row["utc"] for row in rows) else None
    return min((offset for offset in offsets if offset[1:] != "00:00"), default=in_utc)


def _midnights(words: pa.Array, order: str) -> pa.Array:
    text = words.to_pandas()
    forms = _UNAMBIGUOUS + DATE_ORDERS[order]
    attempts = [pd.to_datetime(text, format=form, errors="coerce") for form in forms]
    in_full, short = (
        pc.coalesce(
            pa.nulls(len(text), TIMESTAMP),
            *(
                pa.array(own).cast(TIMESTAMP)
                for own, form in zip(attempts, forms, strict=True)
                if code in form
            ),
        )
        for code in ("%Y", "%y")
    )
    return pc.coalesce(in_full, _in_their_century(short.to_pandas(), date.today().year))


def _in_their_century(dates: pd.Series, now: int) -> pa.Array:
    """A year of two digits is past, unless the column's years run on from the present into it."""
    ahead = (dates.dt.year - now) % 100
    reach = -NEAR_YEARS + 2
    for years in sorted((ahead.dropna().unique() + NEAR_YEARS) % 100 - NEAR_YEARS):
        reach = max(reach, years) if years <= reach + NEAR_YEARS else reach
    reach = reach if 0 < reach <= LONGEST_FUTURE else 0
    moves = now + ahead.where(ahead <= reach, ahead - 100) - dates.dt.year
    for move in set(moves.dropna()) - {0}:
        dates = dates.mask(moves == move, dates + pd.DateOffset(years=int(move)))
    return pa.array(dates).cast(TIMESTAMP)


def _time_of_day(parts: pa.StructArray) -> pa.Array:
    """The time since midnight, moved to UTC where a cell names its offset."""

    def number(name: str) -> np.ndarray:
        text = parts.field(name)
        return pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()).to_numpy()

    half = pc.ascii_lower(parts.field("half")).to_numpy(zero_copy_only=False)
    hour, zone = number("hour"), number("zone")
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    minutes = 60 * (hour - zone) + number("minute") - np.copysign(number("zone_minute"), zone)
    microseconds = np.round(1e6 * (60 * minutes + number("second")))
    return pa.array(microseconds.astype("timedelta64[us]"))
