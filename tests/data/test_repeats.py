import numpy as np
import pytest

from keras_msrl.data.dataset import Dataset
from keras_msrl.data.rows import as_rows
from keras_msrl.data.splits import split_off_last, with_units


def unit_counts(x, y):
    rows = as_rows(x, y)
    return {len(np.unique(own.units)) for own in (with_units(rows), Dataset.of(rows, "auto").rows)}


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("width", [2, 5, 40])
@pytest.mark.parametrize(
    ("times", "extra"),
    [(11, ""), (200, ""), (2, "stamp"), (5, "stamp"), (30, "stamp"), (5, "batch"), (5, "both")],
)
def test_the_rows_of_one_record_are_one_unit(times, extra, width, classes):
    rng = np.random.default_rng(times)
    x, y = rng.normal(size=(150, width)), rng.integers(3, size=150) if classes else rng.random(150)
    record, position = np.tile(np.arange(150), times), np.arange(150 * times)
    changing = {"stamp": [position], "batch": [position // 150], "both": [position, -position]}
    assert unit_counts(np.column_stack([x[record], *changing.get(extra, [])]), y[record]) == {150}


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_new_data_would_repeat_stay_apart(seed):
    rng = np.random.default_rng(seed)
    products, dice = rng.normal(size=(50, 4)).repeat(60, axis=0), rng.integers(6, size=(3000, 3))
    assert unit_counts(products, products[:, 0] + rng.normal(size=3000)) == {3000}
    assert unit_counts(products, rng.random(3000) < 0.1) == {3000}
    assert unit_counts(dice, dice.sum(axis=1)) == {3000}
    assert unit_counts(np.c_[dice, rng.random(3000)], dice.sum(axis=1)) == {3000}


def test_the_last_rows_are_split_off_with_their_copies():
    x = np.random.default_rng(0).normal(size=(100, 3))
    for order in (np.arange(100), np.tile(np.arange(100), 12), np.repeat(np.arange(100), 3)):
        kept, last = split_off_last(with_units(as_rows(x[order], order + 0.0)), 0.2)
        np.testing.assert_array_equal(kept.y, order[order < 80])
        np.testing.assert_array_equal(last.y, order[order >= 80])


def test_a_unit_counts_once_in_a_test_unless_there_are_few():
    rng = np.random.default_rng(0)
    rows = as_rows(rng.normal(size=(3000, 2)), rng.normal(size=3000))
    counts = [with_units(rows, np.arange(3000) % k).independent_count for k in (3000, 500, 5)]
    assert counts == pytest.approx([3000, 500, 200])
