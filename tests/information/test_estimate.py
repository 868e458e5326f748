import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks import information_tasks as tasks
from keras_msrl import independence_test, mutual_information, tsp


@pytest.fixture
def rng():
    return np.random.default_rng(52)


@pytest.mark.parametrize(
    "name", ["A table with text and gaps", "A class from 3 signs in 6", "A sine of the sum of 10"]
)
def test_known_values(rng, name):
    task = tasks.TASKS[name]
    found = mutual_information(*task.draw(rng, 4000))
    assert found.information == pytest.approx(task.truth(), abs=0.08)
    assert found.low < task.truth() < found.high < found.low + 0.3


@pytest.mark.parametrize("task", [tasks.pairs(1, 0.5), tasks.student(1, 2), tasks.pairs(1, 0)])
def test_intervals_hold_the_truth(rng, task):
    found = [mutual_information(*task.draw(rng, 600)) for _ in range(40)]
    assert sum(own.low <= task.truth() <= own.high for own in found) >= 36
    assert np.median([own.high - own.low for own in found]) < 0.2


def test_independent_sides_read_zero(rng):
    for _ in range(3):
        found = mutual_information(rng.normal(size=(400, 5)), rng.integers(3, size=400).astype(str))
        assert found.information == found.low == 0 < found.high


def test_a_gap_is_a_value(rng):
    x = rng.normal(size=4000)
    y = rng.random(4000) < 0.5
    assert float(mutual_information(np.where(y, np.nan, x), y)) == pytest.approx(
        np.log(2), abs=0.02
    )
    assert float(mutual_information(np.where(y, None, "a"), y)) == pytest.approx(
        np.log(2), abs=0.02
    )


def test_containers_and_row_order_change_nothing(rng):
    x, y = tasks.TASKS["A table with text and gaps"].draw(rng, 280)
    x["when"] = pd.to_datetime(rng.integers(1e9, size=280), unit="s")
    x.loc[:4, "other"] = np.inf
    expected, order = mutual_information(x, y), rng.permutation(280)
    assert expected.information > 0.2
    assert mutual_information(x.iloc[order], y[order]) == expected
    assert mutual_information(pl.from_pandas(x), list(y)) == expected
    assert mutual_information(x.astype({"town": "category"}), y, given=np.ones(280)) == expected


@pytest.mark.parametrize("n_rows", [1, 2, 7, 60])
def test_few_rows_and_constants(rng, n_rows):
    x, y, z = rng.normal(size=(3, n_rows, 2))
    for sides in ((x, y), (x, y, z), (x, np.ones(n_rows), z), (np.full(n_rows, np.nan), y, z)):
        assert mutual_information(*sides).information == 0
        assert independence_test(*sides).pvalue > 0.01


@pytest.mark.parametrize(
    "name",
    [
        "A normal pair; z of 5, linear",
        "y = x^2 + e; z of 1, waves",
        "z turns the sign of the effect",
    ],
)
def test_conditional_information(rng, name):
    task = tasks.CONDITIONAL_TASKS[name]
    data = task.draw(rng, 3000)
    found = mutual_information(*data)
    assert found.information == pytest.approx(task.truth(), abs=0.05)
    assert found.low < task.truth() < found.high
    assert independence_test(*data).pvalue < 1e-9


def test_copies_of_rows_are_no_dependence_but_repeated_labels_are(rng):
    x, y = np.tile(rng.normal(size=(2, 250)), 4)
    assert mutual_information(x, y).information == 0 and independence_test(x, y).pvalue > 0.01
    codes = 2**62 + np.arange(1000) % 25
    assert float(mutual_information(codes, codes)) == pytest.approx(np.log(25), abs=0.01)


def test_given_labels_with_few_rows_each(rng):
    patient = rng.integers(400, size=2000)
    x, y, link = 2 * rng.normal(size=400)[patient] + rng.normal(size=(3, 2000))
    assert mutual_information(x, y, patient.astype(str)).information == 0
    assert independence_test(x, y, patient.astype(str)).pvalue > 0.01
    found = mutual_information(x, x + y - link, patient.astype(str))
    assert 0 < found.low < np.log(1.5) / 2 < found.high


def test_a_function_of_given_has_nothing_left_to_say(rng):
    z, noise = rng.normal(size=(2, 1000))
    assert mutual_information(z + noise, np.sin(3 * z), z).information == 0


def test_a_collider_and_a_copy(rng):
    x, y = rng.integers(2, size=(2, 1000))
    assert mutual_information(x, y).information == 0
    assert float(mutual_information(x, y, x ^ y)) == pytest.approx(np.log(2), abs=0.02)
    z, noise = rng.normal(size=(2, 250))
    assert mutual_information(np.exp(z), z + noise, z).information == 0
    assert independence_test(np.exp(z), z + noise, z).pvalue > 0.01


_STEP = tasks.confounded(
    tasks.pairs(1, 0), 1, lambda z: 5 * np.sign(z[0]), lambda z: 5 * (z[0] > 0)
)


@pytest.mark.parametrize(
    "task", [_STEP, *map(tasks.NULL_TASKS.get, ("z of 3, products", "Labels"))]
)
def test_the_conditional_test_keeps_its_level(rng, task):
    draws = [task.draw(rng, 400) for _ in range(30)]
    assert sum(independence_test(*data).pvalue <= 0.05 for data in draws) <= 3
    assert independence_test(*draws[0][:2]).pvalue < 0.05


def test_without_given_the_test_is_exact_or_else_scales(rng):
    x, y = tasks.pairs(1, 0.15).draw(rng, 300)
    assert independence_test(x, y) == tsp.independence_test(x, y)
    x, y = rng.normal(size=(2, 1000, 60))
    assert independence_test(x, y).pvalue > 0.05
    assert independence_test(x, y + x[:, ::-1] ** 2 * (np.arange(60) == 0)).pvalue < 1e-4


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        (([1, 2], [1, 2, 3]), "`x` has 2 rows but `y` has 3"),
        (([1, 2], [1, 2], [1]), "`given` has 1"),
        (([], []), "not be empty"),
        (([1, 2], None), "`y` must be one array"),
        ((np.zeros((2, 2, 2)), [1, 2]), "must have shape"),
        ((np.zeros((2, 1001)), [1, 2]), "at most 1,000 columns"),
        ((np.eye(2, 101), np.eye(2, 100)), "101 x 100"),
        (([1, 2], [1, 2], np.eye(2, 201)), "at most 200 columns"),
    ],
)
def test_bad_input_names_its_cause(sides, message):
    for function in (mutual_information, independence_test):
        with pytest.raises(ValueError, match=message):
            function(*sides)


def test_msrl_reads_a_table_that_lighter_ways_leave_unlearned(data_folder):
    table = pd.read_csv(data_folder / "letterdata.csv", nrows=1000)
    letters = table.pop("letter")
    found = mutual_information(letters, table)
    assert found.method == "MSRL" and 2.2 < found.information < np.log(26)


def test_tensorflow_stays_unloaded_where_it_would_not_pay():
    code = """
import sys, numpy as np, keras_msrl as m
x = np.random.default_rng(0).normal(size=(1000, 12))
assert m.mutual_information(x[:, 1:], x[:, 0] + x[:, 1]).information > 0.2
m.independence_test(x[:, 0], x[:, 1], x[:, 2]), m.select_columns(x[:, 1:], x[:, 0])
assert not {"tensorflow", "keras", "dcor"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
