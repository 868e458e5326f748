"""Streams of which each worker reads only its own shard.

The workers pool what they have read, one buffer at a time. So they all learn one schema from a
sample of every shard and draw the same batches, while none holds more than a buffer.
"""

import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from keras import tree

from keras_msrl.backends import backend
from keras_msrl.data.rows import as_inputs
from keras_msrl.training.sources import rows_per_buffer
from keras_msrl.training.streams import StreamSource, rows_in


class PooledSource(StreamSource):
    """Every worker must read it at the same points. If their first batches are equal, each has the
    whole data set, and nothing is pooled."""

    def _groups(self, batches: Iterator[Any]) -> Iterator[list[tuple]]:
        own = (self._as_batch(element) for element in batches)
        first = list(islice(own, 1))
        firsts = backend.from_each_worker(self._strategy, _summary(first[0]) if first else None)
        if len(set(firsts)) == 1:
            yield from self._buffered(chain(first, own))
            return
        known = [summary for summary in firsts if summary is not None]
        rows = sum(count for count, _, _ in known)
        self.batch_size = self.batch_size or rows
        # A distributed dataset keeps its own workers in step, so all take equally many batches.
        count = max(1, rows_per_buffer(max(width for _, width, _ in known)) // rows)
        remaining = chain(first, own)
        while any(shares := backend.from_each_worker(self._strategy, [*islice(remaining, count)])):
            if filled := [batch for share in shares for batch in share if batch is not None]:
                yield filled


def _summary(batch: tuple | None) -> tuple[int, int, int] | None:
    """Its rows, the values in a row, and a checksum."""
    if batch is None:
        return None
    return rows_in(batch), as_inputs(batch[0], is_several=True).values_per_row, checksum(batch)


def checksum(structure: Any) -> int:
    """Of nested arrays and frames."""
    leaves = (np.ravel(leaf) for leaf in tree.flatten(structure) if leaf is not None)
    plain = (pd.util.hash_array(leaf) if leaf.dtype == object else leaf for leaf in leaves)
    return sum(zlib.crc32(array.view(np.uint8).data) for array in plain)
