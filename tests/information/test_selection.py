import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import information_tasks as tasks
from keras_msrl import ColumnSelector, select_columns


@pytest.fixture
def rng():
    return np.random.default_rng(63)


@pytest.mark.parametrize("as_class", [False, True])
def test_copies_and_noise_stay_out_and_a_pair_is_found(rng, as_class):
    x, y = tasks.hidden_columns(rng, 2000, as_class)
    chosen = select_columns(x[:, :30], y)
    assert sorted(chosen.index) == [0, 1, 2, 3, 4]
    assert (chosen["p_value"] < 1e-3).all() and chosen["added_nats"].sum() > 0.2


def test_added_nats_follow_the_chain_rule(rng):
    x = pd.DataFrame(rng.normal(size=(3000, 4)), columns=list("abcd"))
    y = 2 * x["c"] + x["a"] + rng.normal(size=3000)
    expected = {"c": np.log(6 / 2) / 2, "a": np.log(2) / 2}
    assert select_columns(x, y)["added_nats"].to_dict() == pytest.approx(expected, abs=0.04)
    beyond = select_columns(x, y, given=x["c"])["added_nats"].to_dict()
    assert beyond == pytest.approx({"a": expected["a"]}, abs=0.04)
    assert list(select_columns(x, y, max_columns=1).index) == ["c"]


def test_a_column_leaves_once_later_ones_explain_it(rng):
    x = rng.normal(size=(1000, 3))
    y = x[:, 1] + x[:, 2] + 0.5 * rng.normal(size=1000)
    x[:, 0] = x[:, 1] + x[:, 2] + 0.5 * x[:, 0]
    assert sorted(select_columns(x, y).index) == [1, 2]


def test_noise_and_constants_give_no_column(rng):
    counts = [len(select_columns(rng.normal(size=(200, 10)), rng.random(200))) for _ in range(20)]
    assert counts.count(0) >= 18
    empty = select_columns(np.ones((50, 2)), np.ones(50))
    assert empty.empty and list(empty) == ["added_nats", "p_value"]


def test_the_selector_takes_a_raw_frame(rng):
    x, y = tasks.TASKS["A table with text and gaps"].draw(rng, 600)
    selector = ColumnSelector().set_output(transform="pandas").fit(x, y)
    pd.testing.assert_frame_equal(selector.transform(x), x[["town", "size"]])
    numbers = rng.normal(size=(200, 5))
    pipeline = make_pipeline(ColumnSelector(), LinearRegression()).fit(numbers, 3 * numbers[:, 2])
    assert pipeline[-1].coef_ == pytest.approx([3])


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([ColumnSelector()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("options", [{"alpha": 0}, {"max_columns": 0}, {"max_columns": 101}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        select_columns([[1], [2]], [1, 2], **options)
