"""The default estimate: known answers, invariances, kinds of input and refusals."""

import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from keras_msrl import tsp
from keras_msrl.tsp.columns import read_columns, read_sample
from keras_msrl.tsp.growth import cyclic_axes, grow_in_turn
from keras_msrl.tsp.tightening import tightening_gain


@pytest.fixture
def rng():
    return np.random.default_rng(77)


@pytest.mark.parametrize("correlation", [0.3, 0.6, 0.95])
def test_bivariate_normal(rng, correlation):
    x, y = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 20_000).T
    assert tsp.mutual_information(x, y) == pytest.approx(-np.log1p(-(correlation**2)) / 2, abs=0.03)


def test_irrelevant_columns_do_not_use_up_the_tree(rng):
    x, y = rng.normal(size=(5000, 8)), rng.normal(size=(5000, 3))
    y[:, 2] += 2 * x[:, 7]
    assert tsp.mutual_information(x, y) == pytest.approx(np.log(5) / 2, abs=0.06)
    assert tsp.mutual_information(x, y, axes="cyclic") < 0.4


def test_strong_dependence_gets_finer_cells(rng):
    x, noise = rng.normal(size=(2, 100_000))
    strong, weak = tsp.estimate(x, x + 0.1 * noise), tsp.estimate(x, x + 2 * noise)
    assert strong.information == pytest.approx(np.log(101) / 2, abs=0.015)
    assert strong.tree.n_leaves > 2 * weak.tree.n_leaves > 2


def test_copies_of_a_column_add_nothing(rng):
    x = rng.normal(size=(5000, 1))
    y = x + rng.normal(size=x.shape)
    assert tsp.mutual_information(np.tile(x, 5), y) == pytest.approx(np.log(2) / 2, abs=0.05)


def test_columns_that_matter_only_together(rng):
    x = rng.integers(2, size=(2000, 12))
    assert tsp.mutual_information(x, x[:, 9] ^ x[:, 11]) == pytest.approx(np.log(2), abs=0.01)


@pytest.mark.parametrize("n_labels", [2, 3, 7])
def test_identical_labels_give_their_entropy(n_labels):
    labels = [f"class {i % n_labels}" for i in range(420)]
    assert tsp.mutual_information(labels, labels) == pytest.approx(np.log(n_labels), abs=1e-12)


def test_many_labels_in_no_useful_order(rng):
    labels = rng.integers(200, size=8000)
    y = labels % 2 + rng.random(8000)
    assert tsp.mutual_information(labels, y) == pytest.approx(np.log(2), abs=0.05)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2)])
@pytest.mark.parametrize("spoil", [np.asarray, np.round, lambda z: z > 2], ids=["", "tied", "rare"])
def test_exactly_zero_under_independence(rng, shape, spoil):
    draws = ([spoil(rng.normal(size=(300, width))) for width in shape] for _ in range(40))
    assert sum(tsp.mutual_information(x, y) == 0 for x, y in draws) >= 38


@pytest.mark.parametrize("shape", [(1, 1), (3, 2)])
def test_the_corrections_remove_the_bias_of_small_cells(rng, shape):
    sample = read_sample(*(rng.normal(size=(30_000, width)) for width in shape))
    growth = grow_in_turn(sample, 5, cyclic_axes(sample))
    raw, _, corrected = growth.running_totals()[:, -1] / 30_000
    assert raw > 0.05
    assert abs(corrected) < 0.005
    assert abs(tightening_gain(growth)[0] / 30_000) < 0.015


@pytest.mark.parametrize("seed", range(8))
def test_row_order_increasing_transforms_and_constants_change_nothing(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(700, 1 + seed % 3))
    y = (x[:, -1:] + rng.normal(size=(700, 1 + seed % 2))).round(seed % 4 * 2)
    x = x.round(seed)
    expected, order = tsp.mutual_information(x, y), rng.permutation(700)
    assert expected > 0.1
    assert tsp.mutual_information(x[order], y[order]) == expected
    assert tsp.mutual_information(np.exp(x), y**3) == expected
    assert tsp.mutual_information(np.column_stack([np.ones(700), x]), y) == expected


@pytest.mark.parametrize("n_rows", [1, 2, 3, 500])
def test_a_constant_gives_zero(rng, n_rows):
    for other in (rng.normal(size=n_rows), rng.normal(size=(n_rows, 3)), np.ones(n_rows)):
        result = tsp.estimate(["same"] * n_rows, other)
        assert (result.information, result.tree.n_leaves) == (0.0, 1)
        assert tsp.independence_test(other, np.ones(n_rows)).pvalue == 1.0


def test_every_kind_of_column_reads_as_its_order(rng):
    codes = rng.integers(4, size=400)
    y = codes + rng.normal(size=400)
    text = np.array(list("abcd"))[codes].tolist()
    days = [date(2020, 1, 1) + timedelta(int(code)) for code in codes]
    sizes = ["small", "medium", "large", "huge"]
    columns = [
        text,
        days,
        np.array(days, "datetime64[D]"),
        np.array([-np.inf, 0, 1, np.inf])[codes],
        codes + 2**62,
        codes.astype(np.float32),
        [[1.5, value] for value in text],
        pd.Series(text),
        pd.Series(text, dtype="category"),
        pd.Categorical.from_codes(codes, sizes, ordered=True),
        pd.Series(pd.Categorical.from_codes(codes, sizes, ordered=True)),
        pd.Series(codes, dtype="Int64"),
        pd.Series(pd.to_datetime(days, utc=True)),
        pd.to_datetime(days, utc=True),
        pd.DataFrame({"flag": True, "text": text}),
        pl.Series(text, dtype=pl.Categorical),
        pl.Series(np.array(sizes)[codes], dtype=pl.Enum(sizes)),
        pl.DataFrame({"flag": [True] * 400, "day": days}),
    ]
    for column in columns:
        assert (read_columns(column, "x")[-1].codes == codes).all()
        assert tsp.mutual_information(column, y) == tsp.mutual_information(codes, y)


def test_ranks_of_floats_that_differ_in_their_last_bits(rng):
    near = 1 + rng.integers(2000, size=3000) * np.finfo(float).eps
    values = rng.permutation(np.concatenate([near, -near, [0.0, -0.0, 5e-324, np.inf, -np.inf]]))
    (column,) = read_columns(values, "x")
    distinct, codes = np.unique(values, return_inverse=True)
    assert (column.codes == codes).all()
    assert (column.values == distinct).all()


@pytest.mark.parametrize(
    ("x", "name"),
    [
        (np.array([[1, 2], [3, np.nan]]), r"x\[1\]"),
        (["a", None], "x"),
        (["a", np.nan], "x"),
        (["a", pd.NA], "x"),
        (np.array(["2020-01-01", "NaT"], "datetime64[D]"), "x"),
        (pd.DataFrame({"a": [1, 2], "age": [1, np.nan]}), "age"),
        (pd.Series(["a", None], name="town", dtype="category"), "town"),
        (pl.DataFrame({"town": ["a", None]}), "town"),
        (pl.DataFrame({"age": [1.0, np.nan]}), "age"),
    ],
)
def test_a_gap_is_refused_with_its_column(x, name):
    with pytest.raises(ValueError, match=f"'{name}' of `x` has NaN.*row 1"):
        tsp.mutual_information(x, [1, 2])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2, 3], {}, "3 rows but `y` has 2"),
        ([], {}, "not be empty"),
        (np.zeros((2, 2, 2)), {}, "must have shape"),
        ([[1, 2], [3]], {}, "differ in length"),
        ([1j, 2j], {}, "no order"),
        ([{}, {}], {}, "cannot be put in order"),
        (sparse.eye(2), {}, "sparse"),
        (np.ma.masked_equal([1, 2], 2), {}, "masked"),
        (np.zeros((2, 1001)), {}, "1,000 columns"),
        (np.broadcast_to(0.0, 10**9), {}, "500,000,000 rows"),
        ([1, 2], {"min_cell_size": 0}, "min_cell_size"),
        ([1, 2], {"axes": "best"}, "axes"),
    ],
)
def test_bad_input_names_its_cause(x, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tsp.mutual_information(x, [1, 2], **options)


@pytest.mark.parametrize("function", [tsp.mutual_information, tsp.independence_test])
def test_too_many_pairs_of_columns_are_refused(rng, function):
    with pytest.raises(ValueError, match="101 x 100"):
        function(rng.normal(size=(5, 101)), rng.normal(size=(5, 100)))


def test_importing_loads_nothing_heavy():
    code = "import sys, keras_msrl.tsp; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"tensorflow", "keras", "dcor", "sklearn", "matplotlib", "pandas", "scipy.stats"}
    assert "keras_msrl.tsp" in loaded
    assert not heavy & set(loaded)
