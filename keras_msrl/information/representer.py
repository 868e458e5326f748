"""The information that MSRL finds about one column, in a table that is hard to learn."""

import numpy as np
import pandas as pd

from keras_msrl._utils.forks import refuse_forked_child
from keras_msrl._utils.native_log import without_chatter
from keras_msrl.data.dataset import Dataset
from keras_msrl.data.rows import as_rows
from keras_msrl.fitting.settings import Settings
from keras_msrl.information.regression import FEW_VALUES
from keras_msrl.prediction.significance import verdict_withheld
from keras_msrl.tsp.columns import Column, Sample
from keras_msrl.tsp.features import normal_scores
from keras_msrl.tsp.reading import Reading

MIN_ROWS, MAX_ROWS = 1000, 200_000
LONG_FIT_ROWS, MAX_STEPS = 5000, 3000  # With more rows, the default fit would take a minute.
MIN_COLUMNS = 8
MAX_CLASSES = 200
WORTH_LEARNING = 0.08  # In nats.


def suits_representer(sample: Sample) -> bool:
    narrow, wide = sorted((sample.side(0), sample.side(1)), key=len)
    return (
        len(narrow) == 1
        and len(wide) >= MIN_COLUMNS
        and sample.n_rows >= MIN_ROWS
        and (len(narrow[0].values) <= MAX_CLASSES or not _is_classes(narrow[0]))
    )


def is_worth_learning(sample: Sample, rival: Reading) -> bool:
    """Lighter ways leave much unlearned, and there are classes or a network has already helped."""
    (target,) = min(sample.side(0), sample.side(1), key=len)
    return rival.unseen >= WORTH_LEARNING and (_is_classes(target) or rival.way == "networks")


def read_representer(sample: Sample, seed: int | None) -> Reading:
    refuse_forked_child()
    with without_chatter:
        from keras_msrl.fitting.run import train

    sample = sample.shuffled(MAX_ROWS, seed)
    (target,), wide = sorted((sample.side(0), sample.side(1)), key=len)
    table = pd.DataFrame({str(at): _as_given(column) for at, column in enumerate(wide)})
    if _is_classes(target):
        kind, y, dim = "categorical", target.codes, min(len(target.values), 8)
    else:  # Gaps are then a tie below all numbers.
        kind, y, dim = "continuous", normal_scores(Column.of(target.codes)), 3
    data = Dataset.of(as_rows(table, y), kind, None)
    own_seed = int(np.random.default_rng(seed).integers(2**30))
    steps = MAX_STEPS if sample.n_rows > LONG_FIT_ROWS else None
    with verdict_withheld():
        return train(
            data.rows, None, dim, Settings(None, data.kinds, steps=steps), seed=own_seed
        ).reading()


def _is_classes(column: Column) -> bool:
    return column.scale == "labels" or len(column.values) <= FEW_VALUES


def _as_given(column: Column) -> np.ndarray | pd.Categorical:
    if column.scale == "labels":
        return pd.Categorical(column.codes)
    numbers = column.values[column.codes] if column.scale == "numbers" else normal_scores(column)
    return np.where(column.codes >= column.has_gaps, numbers, np.nan)
