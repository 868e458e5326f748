"""Dates and times as people type them. A column's readings are keyed by date order."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_msrl.tables.cells import Column, fold_width, mismatches, mostly_match, present, try_cast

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
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)


def read_dates(column: Column, cells: pa.Array, order: str | None) -> dict[str, pa.Array] | None:
    """The column under each date order that fits it, or None if it does not hold dates."""
    iso = try_cast(cells, TIMESTAMP)
    if iso is not None:
        return dict.fromkeys(DATE_ORDERS, iso)
    cells = fold_width(cells)
    if not mostly_match(cells, DATE):
        return None
    if len(strays := mismatches(cells, DATE)):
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
    if not fitting:
        best = min(readings, key=lambda name: readings[name].null_count)
        raise column.error(
            np.argmax(present(cells) & ~present(readings[best])),
            f"is not a date in the order {best}. Correct it, or pass another --date-order, "
            f"or --categorical {column.name!r}.",
        )
    return fitting


def _midnights(words: pa.Array, order: str) -> pa.Array:
    text = words.to_pandas()
    attempts = (
        pa.array(pd.to_datetime(text, format=form, errors="coerce")).cast(TIMESTAMP)
        for form in _UNAMBIGUOUS + DATE_ORDERS[order]
    )
    return pc.coalesce(*attempts)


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
