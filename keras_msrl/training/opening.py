"""From the arguments of `fit`, `evaluate` and `predict` to sources of rows."""

from collections.abc import Iterator
from typing import Any

from keras_msrl.backends.runtime import Strategy
from keras_msrl.data import splits
from keras_msrl.data.rows import ClassWeights, as_rows, as_validation
from keras_msrl.training.shards import PooledSource
from keras_msrl.training.sources import ArraySource, Source
from keras_msrl.training.streams import StreamSource, is_stream


def open_source(
    x: Any,
    y: Any,
    weight: Any,
    class_weight: ClassWeights,
    steps: int | None,
    argument: str,
    strategy: Strategy = None,
    *,
    is_pooled: bool = False,
) -> Source:
    """If `is_pooled`, all workers are making this call, and a stream may be this one's shard."""
    if not is_stream(x):
        return ArraySource(as_rows(x, y, weight, class_weight))
    if y is not None or weight is not None:
        raise ValueError(
            "`y` and `sample_weight` must be None when `x` is a dataset: its batches hold (x, y), "
            "or (x, y, sample_weight)."
        )
    if isinstance(x, Iterator) and steps is None and argument != "steps":
        raise ValueError(f"A generator can be read only once, so `{argument}` is required.")
    kind = PooledSource if is_pooled and strategy is not None else StreamSource
    return kind(x, steps, argument, class_weight, strategy)


def open_validation(
    data: Any, class_weight: ClassWeights, steps: int | None, strategy: Strategy
) -> Source | None:
    if is_stream(data):
        return open_source(
            data, None, None, class_weight, steps, "validation_steps", strategy, is_pooled=True
        )
    return (
        None if data is None else ArraySource(splits.with_units(as_validation(data, class_weight)))
    )


def split_off_last(source: Source, share: float) -> tuple[Source, Source]:
    if not source.is_fixed or not 0 < share < 1:
        raise ValueError(f"`validation_split` needs arrays and a share below 1. Received: {share}")
    kept, last = splits.split_off_last(source.survey().rows, share)
    return ArraySource(kept), ArraySource(last)
