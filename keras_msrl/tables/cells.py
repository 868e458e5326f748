"""A column of text cells, before its type is known."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# These are gaps among numbers, dates and booleans, but may well be labels among text.
WEAK_GAP_MARKS = ["none", "missing", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}"]
PROBE = 64  # A test on a column's first cells rules most types out at no cost.


@dataclass(frozen=True)
class Column:
    name: str
    cells: pa.Array
    lines: np.ndarray  # Each cell's line in the file, counted from 1.
    stored_numbers: np.ndarray | None = None  # Cells that a workbook holds as numbers, not text.

    def error(self, index: int | np.integer, problem: str) -> ValueError:
        value = self.cells[index].as_py()
        shown = value if len(value) <= 40 else value[:40] + "..."
        return ValueError(f"column {self.name!r}, line {self.lines[index]}: {shown!r} {problem}")

    def stray_error(self, index: int, kind: str) -> ValueError:
        header = ", or --header-row if the names are on another line" if index < 3 else ""
        return self.error(
            index,
            f"is not a {kind}, unlike other cells there. Correct it, or pass "
            f"--categorical {self.name!r} to read the column as labels{header}.",
        )


def trim(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells)


def blank_out(cells: pa.Array, marks: list[str]) -> pa.Array:
    """Null in place of every mark, in any letter case."""
    is_mark = pc.is_in(pc.ascii_lower(cells), pa.array(marks, pa.string()))
    return pc.if_else(is_mark, None, cells) if is_mark.true_count else cells


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match the whole pattern. A gap does not."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def mismatches(cells: pa.Array, pattern: str) -> np.ndarray:
    """The positions of the cells, gaps aside, that do not match the whole pattern."""
    return np.flatnonzero(present(cells) & ~matches(cells, pattern))


def all_match(cells: pa.Array, pattern: str) -> bool:
    return not any(len(mismatches(part, pattern)) for part in (cells[:PROBE], cells))


def mostly_match(cells: pa.Array, pattern: str) -> bool:
    """Whether half of the cells match, or most of the distinct values do."""
    counts = pc.value_counts(cells.drop_null())
    found, weights = matches(counts.field("values"), pattern), counts.field("counts").to_numpy()
    return bool(2 * weights[found].sum() >= weights.sum() or found.mean() > 0.5)


def present(cells: pa.Array) -> np.ndarray:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def try_cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        cells[:PROBE].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def fold_width(cells: pa.Array) -> pa.Array:
    """Full-width digits, no-break spaces and the typographic minus in their ASCII forms."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
