import numpy as np
import pandas as pd
import pytest

from keras_msrl.data.learn_response import learn_response
from keras_msrl.data.rows import as_rows
from keras_msrl.data.splits import member_folds, with_units


def folds_of(y, members, units=None, kind="auto"):
    units = np.arange(len(y)) if units is None else units
    return member_folds(units, learn_response(y, kind).encode(y), members)


@pytest.mark.parametrize("members", [1, 8])
@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_duplicates_and_groups_together_and_leave_every_class_in(seed, members):
    rng = np.random.default_rng(seed)
    originals, groups = rng.integers(0, 2000, 400), rng.integers(0, 200, 400)
    labels = rng.zipf(2, 400)
    units = with_units(as_rows(rng.normal(size=(2000, 3))[originals], labels), groups).units
    folds = folds_of(labels, members, units, "categorical")
    for tie in (originals, groups):
        assert pd.Series(folds).groupby(tie).nunique().max() == 1
    for member in range(members):
        assert 10 < np.sum(folds == member) < 120
        assert set(labels[folds != member]) == set(labels)


def test_folds_are_stratified_and_cover_a_small_table():
    labels = np.repeat(list("abc"), [8, 24, 160])
    counts = pd.crosstab(folds_of(labels, 8), labels)
    assert counts.to_numpy().tolist() == [[1, 3, 20]] * 8


def test_a_member_leaves_out_less_of_a_larger_table():
    y = np.random.default_rng(0).normal(size=40_000)
    assert np.bincount(folds_of(y, 5) + 1).tolist() == [32_000, *[1600] * 5]
