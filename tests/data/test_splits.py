import numpy as np
import pandas as pd
import pytest

from keras_msrl.data.splits import assign_folds, hold_out, split_units


@pytest.mark.parametrize("seed", range(10))
def test_splits_keep_duplicates_and_groups_together_and_every_class_in_training(seed):
    rng = np.random.default_rng(seed)
    originals, groups = rng.integers(0, 2000, 400), rng.integers(0, 200, 400)
    labels = rng.zipf(2, 400)
    units = split_units(rng.normal(size=(2000, 3))[originals], groups)
    kept, held = hold_out(units, [labels], rng)
    assert sorted([*kept, *held]) == list(range(400))
    assert 20 < len(held) < 120
    for tie in (originals, groups):
        assert not set(tie[kept]) & set(tie[held])
    assert set(labels[kept]) == set(labels)
    assert pd.Series(assign_folds(units, 3, rng)).groupby(units).nunique().max() == 1
