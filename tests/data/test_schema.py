"""Encodings and response summaries: NumPy only, with seeded properties."""

import numpy as np
import pandas as pd
import pytest

from keras_msrl._utils import records
from keras_msrl.data.columns import as_table
from keras_msrl.data.grid import learn_grid
from keras_msrl.data.learn_encoding import learn_encoding
from keras_msrl.data.learn_response import learn_response
from keras_msrl.data.references import reference_bank
from keras_msrl.data.rows import as_rows
from keras_msrl.data.schema import learn_schema

RNG = np.random.default_rng(0)
SAMPLES = {
    "normal": RNG.normal(size=3000),
    "cauchy": RNG.standard_cauchy(3000),
    "mostly zero": RNG.exponential(size=3000) * (RNG.random(3000) < 0.1),
    "offset": 1.7e9 + RNG.integers(0, 50, 3000).astype(float),
    "one outlier": np.r_[RNG.normal(size=2999), 1e200],
    "tiny": RNG.normal(size=8) * 1e-200,
    "one of many": np.r_[np.zeros(2999), 1.0],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_scaling_keeps_order_and_gives_unit_spread(name):
    values = np.sort(SAMPLES[name])[:, None]
    encoded = learn_encoding(values).encode(values)[0][:, 0]
    assert encoded.std() == pytest.approx(1, abs=1e-3)
    assert (np.diff(encoded) >= 0).all()
    assert len(np.unique(encoded)) >= 0.99 * len(np.unique(values))


@pytest.mark.parametrize("name", SAMPLES)
def test_grid_is_bounded_and_keeps_the_mean(name):
    values = SAMPLES[name]
    grid = learn_grid(values)
    assert len(grid.slips) == (name == "one outlier")
    values = values[~np.isnan(grid.without_slips(values))]
    assert 2 <= len(grid.shares) <= 400
    np.testing.assert_allclose(np.bincount(grid.locate(values)) / len(values), grid.shares)
    assert grid.shares @ grid.means == pytest.approx(values.mean())
    assert (np.diff(np.column_stack([grid.lows, grid.highs]).ravel()) >= 0).all()
    assert np.isfinite(grid.describe(values)).all()


@pytest.mark.parametrize(
    ("y", "kinds"),
    [
        (np.arange(110) % 11 * 10, ["continuous"]),
        (np.arange(100) % 5 + 1, ["categorical"]),
        (np.arange(100) % 5 + 18, ["continuous"]),
        (np.repeat([1, 2, 3], [200, 20, 2]), ["continuous"]),
        (np.arange(1, 100), ["continuous"]),
        (RNG.poisson(3, 2000), ["continuous"]),
        (np.arange(100.0) % 3, ["continuous"]),
        (np.arange(100) % 3, ["categorical"]),
        (np.arange(100) == 0, ["categorical"]),
        (np.eye(3)[np.arange(30) % 3], ["categorical"]),
        (pd.Series([5, 9, 5], dtype="category"), ["categorical"]),
        (pd.DataFrame({"a": ["u", "v"], "b": [0.5, 2]}), ["categorical", "continuous"]),
    ],
)
def test_automatic_response_rule(y, kinds):
    assert learn_response(y).kinds == kinds


def test_dates_in_any_zone_and_unit_encode_alike_and_show_their_cycles():
    when = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=900, freq="D", tz="UTC")})
    encoding = learn_encoding(when)
    assert np.array(encoding.cycle_periods) / 86_400 == pytest.approx([7, 365.2425])
    elsewhere = when["t"].dt.tz_convert("Asia/Tokyo").dt.as_unit("ms")
    for same in (elsewhere, when["t"].dt.date):
        np.testing.assert_array_equal(encoding.encode(as_table(same))[0], encoding.encode(when)[0])


def test_categories_gaps_and_records():
    labels = [1, 1, 1, 2, 2, None, None] * 3 + [7, 7, 7]
    table = pd.DataFrame({"c": pd.Categorical(labels), "v": [np.nan, *range(7)] * 3})
    encoding = records.loads(records.dumps(learn_encoding(table)))
    new = encoding.encode(pd.DataFrame({"v": [3, np.nan, 3, 3], "c": [1.0, 2.0, np.nan, 7.0]}))[0]
    np.testing.assert_array_equal(
        new, [[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0.25, 0.25]]
    )


def test_category_means_never_show_a_row_its_own_response():
    table = pd.DataFrame({"c": np.arange(800).astype(str).repeat(5)})
    y = np.random.default_rng(0).normal(size=(4000, 1))
    rows = as_rows(table, y)
    schema = learn_schema(rows)
    training = schema.encode(rows, is_training=True).inputs["x"]
    assert abs(np.corrcoef(training[:, -1], y[:, 0])[0, 1]) < 0.06
    assert np.corrcoef(schema.encode(rows).inputs["x"][:, -1], y[:, 0])[0, 1] > 0.35


@pytest.mark.parametrize("bad", [{"a": 1}, pd.DataFrame([[1, 2]], columns=["a", "a"])])
def test_things_that_are_not_tables_are_refused(bad):
    with pytest.raises(ValueError, match="`x`"):
        as_table(bad)


def test_a_discrete_or_misshapen_sampler_is_refused():
    with pytest.raises(ValueError, match="continuous"):
        reference_bank(lambda rng, shape: rng.integers(0, 2, shape), 2, 0)
    with pytest.raises(ValueError, match="shape"):
        reference_bank(lambda rng, shape: rng.normal(size=shape[0]), 2, 0)
