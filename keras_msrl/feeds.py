"""Rows for training and evaluation: from arrays in memory, or from a stream of batches."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import keras
import numpy as np

from keras_msrl.columns import Table, as_table, row_chunks, sample_rows, stack_rows, take_rows
from keras_msrl.training_data import as_response, check_lengths

BUFFER_VALUES = 2**24  # How much of a stream is held, and shuffled, at a time.
SURVEY_ROWS = 100_000
MAX_RARE_LABELS = 10_000

Rows = tuple[np.ndarray, np.ndarray]


class ArraySource:
    """Rows in memory."""

    own_batch_size = None

    def __init__(self, x: Any, y: Any) -> None:
        if y is None:
            raise ValueError("`y` is required, unless `x` is a dataset of (x, y) batches.")
        self.x, self.y = as_table(x), as_response(y)
        check_lengths(self.x, self.y)
        self._encoded: Rows | None = None

    def check(self, encoding: Any, response: Any, *, unseen_ok: bool) -> None:
        """Encode now, so that a bad value is named before any training."""
        self._encoded = encoding.encode(self.x), response.encode(self.y, unseen_ok=unseen_ok)

    def survey(self) -> tuple[Table, Any, int]:
        """Rows to learn the scaling from, and the total number of rows."""
        return self.x, self.y, len(self.x)

    def buffers(self, encode: Any) -> Iterator[Rows]:
        """One pass over the data, as encoded rows."""
        self._encoded = self._encoded or encode(self.x, self.y)
        yield self._encoded


class StreamSource:
    """A `tf.data.Dataset`, a `keras.utils.PyDataset` or any iterable of (x, y) batches."""

    def __init__(self, stream: Any, steps: int | None, argument: str) -> None:
        _check_ends(stream, steps, argument)
        self._stream, self._steps = stream, steps
        self._continuing: Iterator[Any] | None = None
        self.own_batch_size: int | None = None

    def check(self, encoding: Any, response: Any, *, unseen_ok: bool) -> None:
        """`survey` has already looked for values that are not finite."""

    def survey(self) -> tuple[Table, Any, int]:
        """A uniform sample of one pass, with a row for each label that the sample would miss."""
        rng, total, is_flat = np.random.default_rng(0), 0, False
        kept: list[Table] = []
        rare: list[list[Table]] = []
        keys, seen = np.empty(0), set[Any]()
        for x, y in self._raw_buffers(batches_of(self._stream), self._steps):
            for name, part in (("x", x), ("y", y)):
                if np.asarray(part).dtype.kind == "f" and not np.isfinite(part).all(axis=None):
                    raise ValueError(f"The dataset's `{name}` holds NaN or an infinite value.")
            total, is_flat = total + len(x), y.ndim == 1
            if y.dtype.kind != "f" and y.size == len(y) and len(seen) <= MAX_RARE_LABELS:
                labels, first = np.unique(y, return_index=True)
                new = first[[label not in seen for label in labels]]
                rare.append([take_rows(x, new), y[new]])
                seen.update(labels)
            keys = np.concatenate([keys, rng.random(len(x))])
            kept = (
                [stack_rows(list(pair)) for pair in zip(kept, (x, y), strict=True)]
                if kept
                else [x, y]
            )
            chosen = np.sort(np.argsort(keys)[: min(SURVEY_ROWS, _rows_per_buffer(x))])
            keys, kept = keys[chosen], [take_rows(part, chosen) for part in kept]
        if not kept:
            raise ValueError("The dataset is empty.")
        if len(keys) < total:
            kept = [stack_rows(list(parts)) for parts in zip(kept, *rare, strict=True)]
        return kept[0], np.ravel(kept[1]) if is_flat else kept[1], total

    def buffers(self, encode: Any) -> Iterator[Rows]:
        """One pass, or the next `steps` batches, which continue where the last call ended."""
        batches = batches_of(self._stream)
        if self._steps is not None:
            batches = self._continuing = self._continuing or self._cycle()
        for x, y in self._raw_buffers(batches, self._steps):
            yield encode(x, y)

    def restart(self, skipped: int = 0) -> None:
        self._continuing = islice(self._cycle(), skipped * (self._steps or 0), None)

    def _cycle(self) -> Iterator[Any]:
        while True:
            batches = batches_of(self._stream)
            first = next(batches, None)
            if first is None:
                raise ValueError("The stream ran out of batches. Pass one that can be read again.")
            yield first
            yield from batches

    def _raw_buffers(
        self, batches: Iterator[Any], steps: int | None
    ) -> Iterator[tuple[Table, Any]]:
        xs: list[Table] = []
        ys: list[Any] = []
        held = 0
        for batch in islice(batches, steps):
            x, y = _unpack(batch)
            self.own_batch_size = self.own_batch_size or len(x)
            xs.append(x)
            ys.append(y)
            held += len(x)
            if held >= _rows_per_buffer(x):
                yield stack_rows(xs), np.concatenate(ys)
                xs, ys, held = [], [], 0
        if held:
            yield stack_rows(xs), np.concatenate(ys)


Source = ArraySource | StreamSource


def is_stream(data: Any) -> bool:
    return (
        isinstance(data, keras.utils.PyDataset | Iterator)
        or hasattr(data, "element_spec")
        or hasattr(data, "batch_sampler")
    )


def open_source(x: Any, y: Any, steps: int | None, argument: str) -> Source:
    if not is_stream(x):
        return ArraySource(x, y)
    if y is not None:
        raise ValueError("`y` must be None when `x` is a dataset: its batches hold (x, y).")
    if isinstance(x, Iterator) and steps is None and argument != "steps":
        raise ValueError(f"A generator can be read only once, so `{argument}` is required.")
    return StreamSource(x, steps, argument)


def open_validation(data: Any, steps: int | None) -> Source | None:
    if data is None:
        return None
    if is_stream(data):
        return open_source(data, None, steps, "validation_steps")
    if not isinstance(data, tuple | list) or len(data) < 2:
        raise ValueError("`validation_data` must be a pair (x, y), or a dataset of such batches.")
    refuse_weights(*data[2:])
    source = ArraySource(*data[:2])
    if len(source.x) == 0:
        raise ValueError("`validation_data` has no rows.")
    return source


def split_off_last(source: Source, share: float) -> tuple[Source, Source]:
    """The last rows are held out, unshuffled, as everywhere in Keras."""
    if not isinstance(source, ArraySource) or not 0 < share < 1:
        raise ValueError(f"`validation_split` needs arrays and a share below 1. Received: {share}")
    x, y, cut = source.x, source.y, int(len(source.x) * (1 - share))
    return (
        ArraySource(take_rows(x, slice(cut)), take_rows(y, slice(cut))),
        ArraySource(take_rows(x, slice(cut, None)), take_rows(y, slice(cut, None))),
    )


def predictor_chunks(x: Any, size: int, steps: int | None) -> Iterator[Table]:
    """The rows of x, or of a stream's x, at most `size` at a time."""
    tables: Any = [x]
    if is_stream(x):
        _check_ends(x, steps, "steps")
        batches = islice(batches_of(x), steps)
        tables = (batch[0] if isinstance(batch, tuple | list) else batch for batch in batches)
    for table in map(as_table, tables):
        yield from row_chunks(table, size)


def _check_ends(stream: Any, steps: int | None, argument: str) -> None:
    if steps is None and hasattr(stream, "cardinality") and stream.cardinality() == -1:
        raise ValueError(f"The dataset repeats for ever, so `{argument}` is required.")


def batches_of(stream: Any) -> Iterator[Any]:
    if isinstance(stream, keras.utils.PyDataset):
        yield from stream
        stream.on_epoch_end()
    else:
        # Not `yield from`, which would close a user's generator along with this one.
        for batch in stream:  # noqa: UP028
            yield batch


def refuse_weights(*weights: Any) -> None:
    if any(weight is not None for weight in weights):
        raise ValueError(
            "`sample_weight` and `class_weight` are not supported: they would change the "
            "distribution that R must follow. Resample the rows instead."
        )


def calibration_sample(x: Table, y: Any) -> tuple[Table, Table]:
    most = min(20_000, max(1024, _rows_per_buffer(x) // 4))
    return sample_rows(x, most), sample_rows(as_table(y, "y"), most)


def shuffled_batches(
    count: int, *, batch_size: int, steps: int, rng: np.random.Generator | None
) -> np.ndarray:
    """Row numbers of shape (steps, batch_size).

    A last short batch is filled up from the start of the order, so none needs its own graph.
    """
    needed = steps * batch_size
    if rng is None:
        order = np.arange(count)
    elif needed < count:
        order = rng.choice(count, needed, replace=False)
    else:
        order = np.concatenate([rng.permutation(count) for _ in range(needed // count)])
    return np.resize(order, (steps, batch_size))


def _rows_per_buffer(x: Table) -> int:
    return max(256, BUFFER_VALUES // int(np.prod(x.shape[1:])))


def _unpack(batch: Any) -> tuple[Table, np.ndarray]:
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise ValueError("The dataset must yield (x, y) batches.")
    refuse_weights(*batch[2:])
    if isinstance(batch[0], dict | tuple):
        raise ValueError("The dataset's x must be one tensor. Stack its parts with `.map`.")
    y = np.asarray(batch[1])
    if y.ndim == 0 or len(y) != len(batch[0]):
        raise ValueError("The dataset must yield batches of equal lengths: call `.batch(256)`.")
    is_bytes = y.dtype == object and isinstance(y.flat[0], bytes)
    return as_table(batch[0]), np.strings.decode(y.astype(bytes)) if is_bytes else y
