"""Values that lie so far from all others of their column that they are not measurements."""

import numpy as np

MIN_OTHER_VALUES = 4
MAX_CODES = 3
MIN_CODE_ROWS = 3
CODE_GAP = 5.0  # In ranges of the other values.
MAX_SLIPS = 3
MIN_OTHER_ROWS = 20  # Beside those of the commonest value.
TAIL_VALUES = 10
SLIP_RATIO = 10.0


def find_codes(values: np.ndarray) -> np.ndarray:
    """Whole numbers such as -999, which recur in a predictor where it has no value."""
    distinct, counts = np.unique(values, return_counts=True)
    for size in range(min(MAX_CODES, len(distinct) - MIN_OTHER_VALUES), 0, -1):
        for side in (1, -1):
            ends, others = np.split(distinct[::side], [size])
            is_apart = abs(ends[-1] - others[0]) > CODE_GAP * abs(others[-1] - others[0])
            if is_apart and counts[::side][:size].sum() >= MIN_CODE_ROWS and not (ends % 1).any():
                return ends
    return distinct[:0]


def find_slips(values: np.ndarray) -> np.ndarray:
    """The few values of a response that no tail of the others could reach.

    The longer that tail is, the further out they must be. They must also be too few to learn from,
    or else spelled in nines, as codes are.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(values) - counts.max() < MIN_OTHER_ROWS:
        return distinct[:0]
    distances = np.abs(distinct - np.median(distinct))
    order = np.argsort(-distances)
    for size in range(min(MAX_SLIPS, len(distinct) - MIN_OTHER_VALUES), 0, -1):
        inner = min(size + TAIL_VALUES, (size + len(distinct)) // 2)
        nearest, first, later = distances[order[[size - 1, size, inner]]]
        own = order[:size]
        is_few = counts[own][~_is_nines(distinct[own])].sum() <= MAX_SLIPS
        if is_few and nearest / first > max(SLIP_RATIO, (first / later) ** 4):
            return distinct[own]
    return distinct[:0]


def spans_around(slips: np.ndarray, values: np.ndarray) -> list[list[float]]:
    """A slip may be someone's true value, so a model keeps only a rough span that holds it."""
    distances = np.abs(slips - np.median(np.unique(values)))
    steps = np.ldexp(1 / 8, np.frexp(distances)[1])
    lows = (np.floor(slips / steps) - 0.5) * steps
    return np.column_stack([lows, lows + 2 * steps]).tolist()


def _is_nines(values: np.ndarray) -> np.ndarray:
    return np.isin(np.abs(values) + 1, 10.0 ** np.arange(1, 16))
