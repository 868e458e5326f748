"""Rows from a `tf.data.Dataset`, a `keras.utils.PyDataset` or any iterable of batches."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_msrl._utils.structures import map_arrays
from keras_msrl.backends import backend
from keras_msrl.backends.runtime import Strategy
from keras_msrl.data.columns import as_table, stack_rows
from keras_msrl.data.rows import ClassWeights, Inputs, Rows, as_inputs, as_rows, join_rows
from keras_msrl.data.schema import Schema
from keras_msrl.data.weights import or_ones
from keras_msrl.training.plan import Plan
from keras_msrl.training.sources import Encoded, Source, Survey, rows_per_buffer

SURVEY_ROWS = 100_000
MAX_RARE_LABELS = 10_000


class StreamSource(Source):
    """`steps` batches make an epoch, or else one pass does. `argument` is its name to the user."""

    is_fixed = False

    def __init__(
        self,
        stream: Any,
        steps: int | None,
        argument: str,
        class_weight: ClassWeights = None,
        strategy: Strategy = None,
    ) -> None:
        _check_ends(stream, steps, argument)
        self._stream, self._steps, self._class_weight = stream, steps, class_weight
        self._strategy = strategy
        self._surveyor: _Surveyor | None = None
        self.rewind()

    def bind(self, schema: Schema, *, is_training: bool = False) -> None:
        super().bind(schema, is_training=is_training)
        self._encoded_survey: Encoded | None = None

    def survey(self) -> Survey:
        """Of the first epoch that was read to its end, or else of one that is read now."""
        if self._surveyor is None:
            for _ in self._raw_buffers(iter(self._stream)):
                pass
        assert self._surveyor is not None
        return self._surveyor.result()

    def buffers(self) -> Iterator[Encoded]:
        batches = _one_pass(self._stream) if self._steps is None else self._continuing
        return map(self._encode, self._raw_buffers(batches))

    def epoch(self, plan: Plan, rng: np.random.Generator) -> Iterator[tuple[Encoded, int]]:
        return ((buffer, self._steps_for(buffer, plan, rng)) for buffer in self.buffers())

    def _steps_for(self, buffer: Encoded, plan: Plan, rng: np.random.Generator) -> int:
        if buffer.rows.weight is None or self._surveyor is None or self._surveyor.is_even:
            return -(-len(buffer.rows) // plan.batch_size)
        # Rounded at random, so that a light buffer gets no more than its due.
        due = buffer.rows.weight.sum() / self._surveyor.mean_weight / plan.batch_size
        return int(due + rng.random())

    def rewind(self, epoch: int = 0) -> None:
        self._continuing = islice(_cycle(self._stream), epoch * (self._steps or 0), None)

    def _surveyed(self) -> Encoded:
        self._encoded_survey = self._encoded_survey or self._encode(self.survey().rows)
        return self._encoded_survey

    def _raw_buffers(self, batches: Iterator[Any]) -> Iterator[Rows]:
        surveyor = None if self._surveyor else _Surveyor()
        for parts in self._groups(islice(batches, self._steps)):
            x, y, weight = map_arrays(_joined, *parts)
            rows = as_rows(as_inputs(x, is_several=True), y, weight, self._class_weight)
            if len(rows):
                if surveyor is not None:
                    surveyor.add(rows)
                yield rows
        self._surveyor = self._surveyor or surveyor

    def _groups(self, batches: Iterator[Any]) -> Iterator[list[tuple]]:
        return self._buffered(map(self._as_batch, batches))

    def _as_batch(self, element: Any) -> tuple | None:
        """(x, y, weight), or None if it has no rows, as where a shard has run out."""
        local = map(_unpack, backend.local_batches(self._strategy, self._stream, element))
        parts = [part for part in local if rows_in(part)]
        if len(parts) > 1:
            return map_arrays(lambda *own: stack_rows(list(own)), *parts)
        return parts[0] if parts else None

    def _buffered(self, batches: Iterator[tuple | None]) -> Iterator[list[tuple]]:
        """As many batches as fill a buffer."""
        parts, held, most = [], 0, 0
        for batch in filter(None, batches):
            parts.append(batch)
            rows = rows_in(batch)
            self.batch_size, held = self.batch_size or rows, held + rows
            most = most or rows_per_buffer(as_inputs(batch[0], is_several=True).values_per_row)
            if held >= most:
                yield parts
                parts, held = [], 0
        if held:
            yield parts


class _Surveyor:
    """A uniform sample of one pass, with a row for each label that the sample would miss."""

    def __init__(self) -> None:
        self._rng, self._keys = np.random.default_rng(0), np.empty(0)
        self._kept: list[Rows] = []
        self._rare: list[Rows] = []
        self._seen: dict[int, set[Any]] = {}
        self._count, self._total, self._squares = 0, 0.0, 0.0

    @property
    def mean_weight(self) -> float:
        return self._total / self._count

    @property
    def is_even(self) -> bool:
        return bool(np.isclose(self._total**2 / self._squares, self._count, rtol=1e-12))

    def add(self, rows: Rows) -> None:
        weight = or_ones(rows.weight, len(rows))
        self._count += len(rows)
        self._total, self._squares = self._total + weight.sum(), self._squares + weight @ weight
        for at, (_, values) in enumerate(pd.DataFrame(as_table(rows.y, "y")).items()):
            seen = self._seen.setdefault(at, set())
            if values.dtype.kind != "f" and len(seen) <= MAX_RARE_LABELS:
                is_new = ~(values.duplicated() | values.isin(seen)).to_numpy()
                self._rare.append(rows.take(np.flatnonzero(is_new)[:MAX_RARE_LABELS]).gathered())
                seen.update(values[is_new])
        keys = np.concatenate([self._keys, self._rng.random(len(rows))])
        most = min(SURVEY_ROWS, rows_per_buffer(rows.x.values_per_row))
        chosen = np.sort(np.argsort(keys)[:most])
        self._keys = keys[chosen]
        self._kept = [join_rows([*self._kept, rows]).take(chosen).gathered()]

    def result(self) -> Survey:
        if not self._kept:
            raise ValueError("The dataset is empty, or the weight of every row is zero.")
        if self._rare and len(self._keys) < self._count:
            self._kept, self._rare = [join_rows([*self._kept, *self._rare])], []
        return Survey(self._kept[0], self._count, self._total**2 / self._squares)


def rows_in(batch: tuple) -> int:
    return len(keras.tree.flatten(batch[1])[0])


def is_stream(data: Any) -> bool:
    return (
        isinstance(data, keras.utils.PyDataset | Iterator)
        or hasattr(data, "element_spec")
        or hasattr(data, "batch_sampler")
    )


def inputs_of(
    stream: Any, steps: int | None, strategy: Strategy, *, is_list: bool
) -> Iterator[Inputs]:
    """The x of each batch. As in Keras, a tuple is (x, y), and several inputs are nested in it."""
    _check_ends(stream, steps, "steps")
    elements = islice(_one_pass(stream), steps)
    for batch in (
        own for each in elements for own in backend.local_batches(strategy, stream, each)
    ):
        is_pair = isinstance(batch, tuple | list)
        if is_list and is_pair:
            is_pair = isinstance(batch[0], tuple | list | Mapping)
        x = _arrays(batch[0] if is_pair else batch)
        if len(keras.tree.flatten(x)[0]):  # A replica's share of the last batch may be empty.
            yield as_inputs(x, is_several=True)


def _check_ends(stream: Any, steps: int | None, argument: str) -> None:
    cardinality = getattr(stream, "cardinality", None)  # A distributed dataset's is no method.
    if steps is None and (cardinality() if callable(cardinality) else cardinality) == -1:
        raise ValueError(f"The dataset repeats for ever, so `{argument}` is required.")


def _one_pass(stream: Any) -> Iterator[Any]:
    has_hooks = isinstance(stream, keras.utils.PyDataset)
    if has_hooks:
        stream.on_epoch_begin()
    # Not `yield from`, which would close a user's generator along with this one.
    for batch in stream:  # noqa: UP028
        yield batch
    if has_hooks:
        stream.on_epoch_end()


def _cycle(stream: Any) -> Iterator[Any]:
    while True:
        batches = _one_pass(stream)
        first = next(batches, None)
        if first is None:
            raise ValueError("The stream ran out of batches. Pass one that can be read again.")
        yield first
        yield from batches


def _unpack(batch: Any) -> tuple:
    if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
        raise ValueError("The dataset must yield batches of (x, y), or of (x, y, sample_weight).")
    parts = tuple(map(_arrays, batch))
    lengths = {np.shape(leaf)[:1] for leaf in keras.tree.flatten(parts) if leaf is not None}
    if len(lengths) > 1 or () in lengths:
        raise ValueError("The dataset must yield batches of equal lengths: call `.batch(256)`.")
    return (*parts, None)[:3]


def _arrays(part: Any) -> Any:
    """With NumPy arrays or pandas objects as leaves. A list of values or of rows is one array."""
    if isinstance(part, Mapping):
        return {name: _arrays(own) for name, own in part.items()}
    if isinstance(part, tuple | list) and all(len(getattr(own, "shape", ())) for own in part):
        return [_arrays(own) for own in part]
    return part if part is None or isinstance(part, pd.DataFrame | pd.Series) else np.asarray(part)


def _joined(*parts: Any) -> Any:
    whole = stack_rows(list(parts))
    if isinstance(whole, np.ndarray) and whole.dtype == object and isinstance(whole.flat[0], bytes):
        return np.strings.decode(whole.astype(bytes)).astype(object)
    return whole
