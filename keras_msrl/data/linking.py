"""Finding, in the rest of a table, the records and groups that its sample holds."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_msrl.data.columns import Table, as_table
from keras_msrl.data.dataset import the_table
from keras_msrl.data.repeats import block_hashes, record_blocks, row_hashes
from keras_msrl.data.rows import Rest, Rows, as_rows
from keras_msrl.data.splits import group_labels


def with_rest(training: Rows, given: Rows, groups: ArrayLike | None, rest: Rest) -> Rows:
    """`training` is the `given` rows with their units. `rest` loads (x, y, weight, groups)."""
    assert training.units is not None
    responses = row_hashes(as_table(given.y, "y"))
    is_kept = record_blocks(block_hashes(the_table(given))[:, given.x.chosen], responses)

    def keys_of(table: Table, labels: ArrayLike | None) -> list[np.ndarray]:
        records = [] if is_kept is None else [block_hashes(table)[is_kept].sum(axis=0)]
        return records + ([] if labels is None else [group_labels(labels, len(table))])

    units_by_key = [
        pd.Series(training.units).groupby(keys[training.x.chosen]).first()
        for keys in keys_of(the_table(training), groups)
    ]

    def load(number: int) -> Rows:
        x, y, weight, labels = rest.load(number)
        rows = as_rows(x, y, weight)
        units = np.full(len(rows), -1)
        for known, keys in zip(units_by_key, keys_of(x, labels), strict=True):
            places = known.index.get_indexer(pd.Index(keys[rows.x.chosen]))
            units = np.where(places >= 0, known.to_numpy()[places], units)
        return replace(rows, units=units)

    return replace(training, rest=replace(rest, load=load))
