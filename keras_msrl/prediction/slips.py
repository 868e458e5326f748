"""Naming the rows whose response is read as a gap."""

import warnings

import numpy as np

from keras_msrl.data.columns import to_numbers
from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Response
from keras_msrl.data.rows import Rows


def warn_of_slips(response: Response, rows: Rows, *, has_positions: bool) -> None:
    positions = np.arange(len(rows)) if rows.x.index is None else rows.x.index
    columns = zip(response.names, response.summaries, response.select(rows.y), strict=True)
    for name, summary, column in columns:
        if not isinstance(summary, Grid) or not summary.slips:
            continue
        values = to_numbers(column)
        for slip in np.unique(values[np.isnan(summary.without_slips(values)) & ~np.isnan(values)]):
            found = np.sort(positions[values == slip]).tolist()
            more = f" and {len(found) - 1:,} more" if found[1:] else ""
            where = f" in row {found[0]} (counting from 0){more}" if has_positions else ""
            warnings.warn(
                f"Response {name!r} is {slip:.12g}{where}, far from all its other values. That is "
                "taken for a slip or a code, and read as a gap.",
                stacklevel=4,
            )
