"""Finding the table among a file's rows: the header, the data, and what is neither."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from keras_msrl.data.labels import GAP_MARKS
from keras_msrl.tables.cells import Column, matches, trim
from keras_msrl.tables.dates import DATE
from keras_msrl.tables.numbers import NUMBER

type Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

HEAD_ROWS = 100
MOST_COMPARED = 200  # Cells of a row, to tell names from data.
MAX_CELLS = 100_000_000
_CHUNK_CELLS = 50_000


class NoRowsError(ValueError):
    def __str__(self) -> str:
        return "it has column names but no rows."


class Top(NamedTuple):
    """What the user has said of a file's first lines."""

    header_row: int | None  # 0 for none.
    skip_lines: int

    @property
    def first_line(self) -> int:
        return self.header_row or self.skip_lines + 1


def check_cell_count(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"it has more than {MAX_CELLS:,} cells. Use a sample of its rows.")


def gather_columns(rows: Iterator[Row], top: Top) -> dict[int, Column]:
    """The columns by position, without empty rows or columns that have neither name nor data."""
    filled_rows = (row for row in rows if "".join(row[1]).strip())
    rows = itertools.dropwhile(lambda row: row[0] < top.first_line, filled_rows)
    head, header_row = list(itertools.islice(rows, HEAD_ROWS)), top.header_row
    if header_row and (not head or head[0][0] != header_row):
        raise ValueError(f"line {header_row} is empty. Pass the line of the names as --header-row.")
    if not head:
        raise ValueError("it is empty.")
    if header_row == 0:
        width = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
        body = list(itertools.dropwhile(lambda row: _is_title(row[1], width), head))
        names = [f"column_{k + 1}" for k in range(width)]
    else:
        start = 0 if header_row else _find_header(head)
        names, body = [name.strip() for name in head[start][1]], head[start + 1 :]
    if not body:
        raise NoRowsError
    lines, cells = _split_columns(itertools.chain(body, rows), names, body)
    return {
        position: Column(name or f"column_{position + 1}", column, lines)
        for position, (name, column) in enumerate(zip(names, cells, strict=True))
        if name or matches(trim(column), "(?s).+").any()
    }


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _is_title(cells: list[str], width: int) -> bool:
    """A line of at most half of the table's cells, or one phrase before empty cells."""
    is_phrase = width > 2 and _filled(cells) == [cells[0].strip()] and " " in cells[0].strip()
    return 2 * len(cells) <= width or (is_phrase and not _is_value(cells[:1]).any())


def _is_value(cells: Sequence[str]) -> np.ndarray:
    return matches(trim(pa.array(cells, pa.string())), f"{NUMBER}|{DATE}")


def _resembles(cells: list[str], body: list[Row]) -> bool:
    """Whether no cell is text above numbers, and some are a value or many recur below."""
    columns = itertools.zip_longest(*(row for _, row in body), fillvalue="")
    values = recurring = 0
    for cell, column in zip(cells, columns, strict=False):
        below = [own for own in _filled(list(column)) if own.lower() not in GAP_MARKS]
        if cell.strip().lower() in GAP_MARKS or not below:
            continue
        if _is_value(below).mean() <= 0.5:
            recurring += cell.strip() in below
        elif not _is_value([cell])[0]:
            return False
        else:
            values += 1
    return 2 * recurring > len(cells) or (values > 0 and not _is_series(cells))


def _is_series(cells: list[str]) -> bool:
    """Rising years, or the count 0, 1, 2 ..., are ordinary column names."""
    filled = _filled(cells)
    values = list(itertools.compress(filled, _is_value(filled)))
    if not values or not all(value.isdecimal() for value in values):
        return False
    numbers = list(map(int, values))
    years = numbers == sorted(set(numbers)) and 1800 < numbers[0] < numbers[-1] < 2200
    return years or numbers == list(range(len(filled)))


def _could_be_names(head: list[Row], at: int) -> bool:
    """Names are not numbers or dates. The first row gets the benefit of the doubt for a few."""
    cells = head[at][1]
    share = _is_value(_filled(cells)).mean()
    is_plausible = not share or (at == 0 and share < 0.5) or _is_series(cells)
    return is_plausible and not _resembles(cells[:MOST_COMPARED], head[at + 1 :])


def _find_header(head: list[Row]) -> int:
    """Titles fill fewer cells than a table does, so look at the first of the fullest rows."""
    counts = [len(_filled(cells)) for _, cells in head]
    fullest = counts.index(max(counts))
    # A header with unnamed columns is less full than its data. A saved index is the usual one.
    candidates = [
        k
        for k in range(fullest + 1)
        if 2 * counts[k] > counts[fullest] and len(head[k][1]) >= counts[fullest]
    ]
    above = fullest - 1
    if fullest and counts[above] == len(head[above][1]) - 1 and not head[above][1][0].strip():
        candidates = [above]
    found = [k for k in candidates if _could_be_names(head, k)]
    if not found:
        raise ValueError(
            f"line {head[candidates[0]][0]} looks like data, not column names. Pass the line of "
            "the names as --header-row, or --header-row 0 if there are none."
        )
    if len(found) > 1:
        raise ValueError(
            f"the column names could be on line {head[found[0]][0]} or on line "
            f"{head[found[1]][0]}. Pass the right one as --header-row."
        )
    return found[0]


def _split_columns(
    rows: Iterator[Row], names: list[str], sample: list[Row]
) -> tuple[np.ndarray, list[pa.Array]]:
    width = len(names)
    named = max(position + 1 for position, name in enumerate(names) if name)
    # Separators may trail every row. Where one row alone is longer, its cells have shifted.
    longest = max(width, Counter(len(cells) for _, cells in sample).most_common(1)[0][0])
    lines: list[int] = []
    chunks = []
    while True:
        flat: list[str] = []
        for line, cells in itertools.islice(rows, _CHUNK_CELLS // width + 1):
            if len(cells) != width:
                if not named <= len(cells) <= longest or _filled(cells[width:]):
                    raise ValueError(
                        f"line {line} has {len(cells)} cell(s), but the header has {width}. "
                        "Correct the line, or pass --separator, --header-row or --skip-lines."
                    )
                cells = (cells + [""] * width)[:width]
            lines.append(line)
            flat += cells
        if not flat:
            break
        check_cell_count(len(lines) * width)
        chunks.append(pa.array(flat, pa.string()))
    everything, starts = pa.concat_arrays(chunks), np.arange(len(lines)) * width
    return np.array(lines), [everything.take(starts + position) for position in range(width)]
