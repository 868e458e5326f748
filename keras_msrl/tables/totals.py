"""Recognising a last row of totals by its sums, whatever it is called."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from keras_msrl.tables.cells import Column

_NAMES = ("total", "totals", "grand total", "sum")
MOST_OF_ONE_ROW = 0.45  # A row can equal the sum of a few others by chance, but not of many.


def refuse_totals(columns: Sequence[Column], values: dict[str, pa.Array]) -> None:
    """A name, or two sums, or one sum of many rows, shows that the row is not a record."""
    sums, is_sure = [], False
    for column in columns:
        array = values.get(column.name)
        if array is None or array.type not in (pa.int64(), pa.float64()):
            continue
        numbers = array.to_numpy(zero_copy_only=False)
        above, last = np.nan_to_num(numbers[:-1]), numbers[-1]
        if np.isfinite(last) and last and np.isclose(above.sum(), last, rtol=1e-3, atol=0):
            sums.append((column, int(np.count_nonzero(above))))
            is_sure |= sums[-1][1] > 5 and float(np.abs(above).max()) < MOST_OF_ONE_ROW * abs(last)
    named = [own for own in columns if own.cells[-1].as_py().strip(" :").lower() in _NAMES]
    if sums and (named or is_sure or sum(count > 2 for _, count in sums) > 1):
        raise (named[0] if named else sums[0][0]).error(
            -1, "marks a row of totals. Delete that row."
        )
