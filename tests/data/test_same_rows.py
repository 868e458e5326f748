"""Every container, column order and equivalent dtype encodes alike."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from keras_msrl.data import containers
from keras_msrl.data.columns import as_table
from keras_msrl.data.grid import learn_grid
from keras_msrl.data.learn_encoding import learn_encoding
from keras_msrl.data.raw_column import Column
from tests.support.random_tables import random_table, respelled


def encoded(training, table):
    return learn_encoding(as_table(training)).encode(as_table(table))[0]


@pytest.mark.parametrize("seed", range(8))
def test_any_spelling_of_a_table_encodes_alike_in_training_and_later(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    wanted = encoded(table, table)
    for _ in range(5):
        np.testing.assert_allclose(encoded(table, respelled(table, rng)), wanted, atol=1e-6)
    arrow = pa.Table.from_pandas(table)
    for other in (arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        np.testing.assert_array_equal(encoded(other, table), wanted)


def test_whole_numbers_are_names_and_an_array_after_a_frame_brings_a_warning():
    x = np.random.default_rng(0).normal([0, 100], size=(50, 2))
    years = pd.DataFrame(x, columns=[2021, 2022])
    wanted = encoded(years, years)
    np.testing.assert_array_equal(encoded(years, years[[2022, 2021]]), wanted)
    np.testing.assert_array_equal(encoded(x, pd.DataFrame(x)[[1, 0]]), wanted)
    with pytest.raises(ValueError, match=r"missing.*2021"):
        encoded(years, years.set_axis([2022, 2023], axis=1))
    with pytest.warns(UserWarning, match=r"valid feature names.*2021"):
        np.testing.assert_array_equal(encoded(years, x), wanted)


@pytest.mark.parametrize("kind", [float, int])
def test_a_mask_is_a_gap(kind):
    x = np.ma.masked_equal(np.array([[1, -9], [2, 3]], kind), -9)
    np.testing.assert_array_equal(as_table(x), [[1, np.nan], [2, 3]])


def test_a_sparse_matrix_comes_in_dense_blocks(monkeypatch):
    monkeypatch.setattr(containers, "DENSE_VALUES", 30)
    x = sparse.random_array((25, 10), density=0.2, format="coo", random_state=0)
    parts = list(containers.dense_parts(x))
    assert max(part.size for part in parts) == 30
    np.testing.assert_array_equal(np.vstack(parts), as_table(x))


def test_labels_that_a_reader_made_numbers_of_still_match():
    column = Column("code", "category", ["007", "250.1", "250.10", "0.123456789", ""])
    numbers = pd.Series([7, 250.1, 0.123456789, np.nan, 8])
    for values in (
        numbers,
        numbers.astype("float32"),
        numbers.astype("float32").astype("category"),
    ):
        assert column.read(values).tolist() == [0, 1, 3, 4, 5]
    assert column.read(pd.Series(["7", " 250.10 ", " ?", "N/A"])).tolist() == [5, 2, 4, 4]


def test_labels_of_format_1_that_differ_by_spaces_stay_apart():
    assert Column("c", "category", ["a", " a"]).read(pd.Series([" a", "a"])).tolist() == [1, 0]


def test_dates_with_and_without_a_zone_are_not_mixed():
    naive = pd.Series(pd.date_range("2024-01-01", periods=50, freq="7h"), name="t")
    zoned = naive.dt.tz_localize("Asia/Tokyo")
    for training, later in ((naive, zoned), (zoned, naive), (zoned.astype(object), naive.dt.date)):
        with pytest.raises(ValueError, match=r"'t' had .* time zone in training"):
            encoded(training, later)
    np.testing.assert_array_equal(encoded(zoned, zoned.dt.tz_convert("UTC")), encoded(zoned, zoned))
    np.testing.assert_array_equal(
        encoded(naive, naive.dt.tz_localize("UTC")), encoded(naive, naive)
    )
    months = naive.dt.to_period("D")
    np.testing.assert_array_equal(encoded(months, naive.dt.floor("D")), encoded(months, months))


@pytest.mark.parametrize(
    "empty", [np.nan, None, pd.Series([None] * 9, dtype=pd.ArrowDtype(pa.null()))]
)
def test_a_column_that_was_empty_may_hold_anything_later(empty):
    table = pd.DataFrame({"size": np.arange(9.0), "note": empty})
    for later in ("late", 3.5):
        np.testing.assert_array_equal(
            encoded(table, table.assign(note=later)), encoded(table, table)
        )


@pytest.mark.parametrize("common", [[], [20_000.0, 30_000.0, 40_000.0] * 100])
def test_the_bins_hold_no_single_rows_value(common):
    own = np.random.default_rng(0).uniform(10_000, 90_000, 2 if common else 301).round(2)
    own = np.r_[own, 4e6 + 0.37]
    stored = np.concatenate(
        [np.ravel(each) for each in vars(learn_grid(np.r_[own, common])).values()]
    )
    assert np.abs(stored[:, None] - own).min() > 0.005


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("who", "p{}@example.org"), ("to", "+44 20 7946 0{:03}"), ("Full name", "N{}")],
)
def test_people_are_left_out_unless_they_are_given_as_categories(name, spelling):
    people = pd.DataFrame({name: [spelling.format(row % 20) for row in range(200)]})
    with pytest.warns(UserWarning, match=f"'{name}' seems to identify people"):
        assert learn_encoding(people).columns[0].labels == []
    assert len(learn_encoding(people.astype("category")).columns[0].labels) == 20
    assert learn_encoding(people[:80].astype("category")).columns[0].labels == []
