"""The cells of each kind of file."""

import csv
import dataclasses
import gzip
import io
import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from keras_msrl.tables.cells import Column
from keras_msrl.tables.layout import (
    HEAD_ROWS,
    NoRowsError,
    Row,
    Top,
    check_cell_count,
    gather_columns,
)

MAX_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 100_000_000
_SEPARATORS = "\t;|,"  # A tie goes to the first, since commas also occur in numbers and names.


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"it is larger than {limit / 1e6:g} MB. Use a sample of its rows.")


def read_delimited(
    path: Path, separator: str | None, top: Top, encoding: str
) -> tuple[list[Column], str]:
    """The columns, and the separator between them."""
    _check_size(path.stat().st_size, MAX_BYTES)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            if isinstance(stream, gzip.GzipFile):
                _check_size(stream.seek(MAX_BYTES + 1), MAX_BYTES)
                stream.seek(0)
            text = io.TextIOWrapper(stream, encoding, newline="")
            head = list(itertools.islice(text, HEAD_ROWS + top.first_line))
            if head:
                head[0] = head[0].removeprefix("\ufeff")
            sample = head[top.first_line - 1 :]
            separator = separator or _find_separator(sample)
            rows = _rows(itertools.chain(head, text), separator, f'{separator} "' in "".join(head))
            return list(gather_columns(rows, top).values()), separator
    except UnicodeError as error:
        raise ValueError(
            f"it is not {encoding} text. Pass its --encoding, such as cp1252 or utf-16."
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"it is not a complete gzip file ({error}).") from error


def _find_separator(lines: list[str]) -> str:
    scores = {separator: _regularity(lines, separator) for separator in _SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _regularity(lines: list[str], separator: str) -> int:
    """How many rows share the commonest number of cells, unless that number is one."""
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(cells) for cells in rows if "".join(cells).strip())
    except csv.Error:
        return 0
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    return count if width > 1 else 0


def _rows(lines: Iterable[str], separator: str, spaced: bool) -> Iterator[Row]:
    # Without `strict`, one unclosed quote would swallow the rest of the file into a cell.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a misplaced quote or an overlong cell ({error}). "
            "Correct the line, or pass --separator."
        ) from error


def read_workbook(path: Path, sheet: str | int | None, top: Top) -> list[Column]:
    from python_calamine import CalamineError, CalamineWorkbook

    _check_size(path.stat().st_size, MAX_WORKBOOK_BYTES)
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            chosen = _choose_sheet(workbook, sheet)
            check_cell_count(chosen.total_height * chosen.total_width)
            grid = chosen.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook ({error}).") from error
    rows = ((k + 1, list(map(_cell_text, cells))) for k, cells in enumerate(grid))
    return [
        dataclasses.replace(
            column,
            stored_numbers=np.array(
                [type(grid[k][position]) in (float, timedelta) for k in column.lines - 1]
            ),
        )
        for position, column in gather_columns(rows, top).items()
    ]


def _cell_text(cell: object) -> str:
    cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _choose_sheet(workbook: Any, sheet: str | int | None) -> Any:
    from python_calamine import SheetVisibleEnum

    shown = [
        own.name for own in workbook.sheets_metadata if own.visible == SheetVisibleEnum.Visible
    ]
    names = shown or workbook.sheet_names
    if sheet is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        name = str(sheet) if str(sheet) in workbook.sheet_names else numbered.get(str(sheet))
        if name is None:
            raise ValueError(f"it has no sheet {sheet!r}. Pass one of {names} as --sheet.")
        names = [name]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    first = next((each for each in sheets if each.height), sheets[0])
    largest = max(sheets, key=lambda each: each.height * each.width)
    if largest.height * largest.width > first.height * first.width:
        raise ValueError(
            f"sheet {first.name!r} comes first, but {largest.name!r} is larger. "
            "Pass the right one as --sheet."
        )
    return first


def read_parquet(path: Path) -> pa.Table:
    from pyarrow import parquet

    _check_size(path.stat().st_size, MAX_BYTES)
    try:
        with parquet.ParquetFile(path) as file:
            check_cell_count(file.metadata.num_rows * file.metadata.num_columns)
            table = file.read()
    except pa.ArrowException as error:
        raise ValueError(f"it cannot be read as Parquet ({str(error).splitlines()[0]}).") from error
    if not table.num_rows:
        raise NoRowsError
    # pandas saves the row numbers of a filtered frame under such a name.
    return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
