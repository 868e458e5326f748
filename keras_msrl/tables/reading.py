"""From a file to a typed DataFrame."""

import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_msrl._utils.checks import check_count
from keras_msrl.tables import sources
from keras_msrl.tables.cells import Column
from keras_msrl.tables.columns import type_columns
from keras_msrl.tables.dates import DATE_ORDERS, TIMESTAMP
from keras_msrl.tables.labels import read_labels
from keras_msrl.tables.layout import Top
from keras_msrl.tables.names import check_names
from keras_msrl.tables.totals import refuse_totals

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz", "")


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    skip_lines: int = 0,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    date_order: str | None = None,
    numeric: Collection[str] = (),
    text_columns: Collection[str] = (),
    categories: Mapping[str, Collection[str]] | None = None,
    columns: Collection[str] | None = None,
    required: Collection[str] = (),
) -> pd.DataFrame:
    """Read CSV or TSV (gzipped too), Parquet or Excel into numbers, booleans, dates and text.

    `numeric` columns are numbers even if they are spelled like codes. `text_columns` stay as typed.
    `categories` maps a column to the labels known for it, if any: it is tidied like other text,
    but never read as numbers. `columns` limits what is read.
    Names that the file lacks are ignored, unless they are `required`. A file that is faulty or
    ambiguous raises a ValueError of one line, which names the command-line option that settles it.
    """
    file, categories = Path(path), categories or {}
    separator = "\t" if separator in ("tab", "\\t") else separator
    _check_options(separator, decimal, header_row, encoding, date_order)
    top = Top(header_row, check_count("--skip-lines", skip_lines, least=0))
    try:
        cells, separator = _read_cells(file, separator, top, sheet, encoding)
        check_names(cells, required)
        values, untyped = {}, []
        for name, column in cells.items():
            if columns is not None and name not in columns:
                continue
            if name in text_columns:
                text = _as_text(name, column).cells
                values[name] = pc.if_else(pc.equal(text, ""), None, text)
            elif name in categories:
                values[name] = read_labels(_as_text(name, column), categories[name])
            elif isinstance(column, Column):
                untyped.append(column)
            else:
                values[name] = _simplest_type(name, column)
        values |= type_columns(
            untyped, numeric, decimal=decimal, date_order=date_order, commas=separator == ","
        )
        refuse_totals([own for own in cells.values() if isinstance(own, Column)], values)
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from error
    return pd.DataFrame({name: _series(values[name]) for name in cells if name in values})


def _check_options(
    separator: str | None,
    decimal: str | None,
    header_row: int | None,
    encoding: str,
    date_order: str | None,
) -> None:
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one character, or 'tab'. Received: {separator!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ','. Received: {decimal!r}")
    if header_row is not None and header_row < 0:
        raise ValueError(f"--header-row must be a line number, or 0. Received: {header_row}")
    if date_order is not None and date_order not in DATE_ORDERS:
        raise ValueError(f"--date-order must be in {list(DATE_ORDERS)}. Received: {date_order!r}")
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not known. Try utf-8 or cp1252.") from None


def _read_cells(
    file: Path,
    separator: str | None,
    top: Top,
    sheet: str | int | None,
    encoding: str,
) -> tuple[dict[str, Column | pa.Array], str | None]:
    """Each column as text, or as an array where the file stores its type; and the separator."""
    if file.is_dir():
        raise ValueError("it is a folder, not a file.")
    if not file.is_file():
        raise ValueError(f"there is no such file in {file.absolute().parent}.")
    suffix = file.suffix.lower()
    if suffix in (".parquet", ".pq"):
        table = sources.read_parquet(file)
        names, found = table.column_names, [column.combine_chunks() for column in table.columns]
        text = (pa.string(), pa.large_string(), pa.string_view())
        found = [_as_text(n, c) if c.type in text else c for n, c in zip(names, found, strict=True)]
        separator = ","  # Text in a file that only programs write has a decimal point.
    else:
        if suffix in _WORKBOOKS:
            found = sources.read_workbook(file, sheet, top)
        elif suffix in _DELIMITED:
            found, separator = sources.read_delimited(file, separator, top, encoding)
        else:
            raise ValueError("its name must end in .csv, .tsv, .gz, .parquet or .xlsx.")
        names = [column.name for column in found]
    names = [unicodedata.normalize("NFC", name) for name in names]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(
                f"{count} columns are named {name!r}. Rename them, or pass --header-row if the "
                "names are on another line, or --header-row 0 if there are none."
            )
    return dict(zip(names, found, strict=True)), separator


def _as_text(name: str, column: Column | pa.Array) -> Column:
    if isinstance(column, Column):
        return column
    return Column(name, _cast(name, column, pa.string()).fill_null(""), np.arange(len(column)) + 1)


def _simplest_type(name: str, column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return read_labels(_as_text(name, column))
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        return column
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column.cast(pa.timestamp(TIMESTAMP.unit, getattr(kind, "tz", None)), safe=False)
    if pa.types.is_duration(kind):
        return pa.array(column.to_pandas().dt.total_seconds())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return column.cast(pa.float64())
    return _cast(name, column, pa.string())


def _cast(name: str, column: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return column.cast(kind)
    except pa.ArrowException:
        raise ValueError(
            f"column {name!r} holds {column.type}, not single values. Remove or flatten it."
        ) from None


def _series(values: pa.Array) -> pd.Series:
    gappy_booleans = {pa.bool_(): pd.BooleanDtype()} if values.null_count else {}
    return values.to_pandas(types_mapper=gappy_booleans.get)
