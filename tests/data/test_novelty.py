import warnings

import numpy as np
import pandas as pd
import pytest

from keras_msrl import NoveltyWarning
from keras_msrl._utils import records
from keras_msrl.data.novelty import RIDGE, Ellipsoid
from keras_msrl.data.rows import as_rows
from keras_msrl.data.schema import learn_schema
from keras_msrl.prediction.oddities import warn_of_oddities


def people(rows, seed):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 10, rows)
    columns = {"height": height, "span": height + rng.normal(0, 2, rows)}
    columns |= {"pay": rng.lognormal(10, 1, rows), "degrees": rng.normal(10, 5, rows)}
    columns |= {"age": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(18, 80, rows))}
    return pd.DataFrame(columns | {"town": rng.choice(["Ayr", "Ely"], rows), "year": 2020})


def schema_of(x):
    rows = as_rows(x, np.arange(len(x)) / 7)
    return records.loads(records.dumps(learn_schema(rows).with_novelty(rows)))


def novelty(schema, x):
    return schema.novelty_of(np, schema.read(schema.select(x)))


def warned(schema, x):
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_oddities(schema, schema.select(x), schema.read(schema.select(x)))
    assert all(each.category is NoveltyWarning for each in caught)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("seed", range(3))
def test_ordinary_rows_are_uniform_and_bring_no_warning(seed):
    schema, new = schema_of(people(2000, seed)), people(4000, 9)
    found = novelty(schema, new)
    np.testing.assert_allclose(np.quantile(found, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.04)
    assert np.mean(found > 0.99) <= 0.02 and not warned(schema, new)


def test_ordinary_rows_of_a_wide_table_are_not_novel():
    x = np.random.default_rng(0).standard_t(3, size=(1300, 500))
    schema = schema_of(x[:300])
    assert np.mean(novelty(schema, x[300:]) > 0.99) <= 0.02 and not warned(schema, x[300:])


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("height", lambda x: x["height"] / 2.54, "Check its unit"),
        ("pay", lambda x: x["pay"] / 1000, "Check its unit"),
        ("pay", lambda x: x["pay"] * 1000, "Check its unit"),
        ("degrees", lambda x: x["degrees"] * 1.8 + 32, "Check its unit"),
        ("age", -999, "such as -999"),
        ("pay", np.nan, "500 of 500 rows have a gap"),
        ("town", "Rye", "such as 'Rye'"),
        ("town", None, "such as ''"),
        ("span", lambda x: x["height"] + np.where(x["height"] > 170, -18, 18), None),
    ],
)
def test_changed_rows_are_novel_and_their_column_is_named_once(name, change, words):
    schema, new = schema_of(people(1000, 0)), people(500, 1).assign(**{name: change})
    assert np.mean(novelty(schema, new) > 0.99) >= 0.95
    messages = warned(schema, new)
    assert [name in text and words in text for text in messages] == [True] * bool(words)
    assert not warned(schema, new)


def test_the_ellipsoid_is_a_mahalanobis_distance():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 5)), rng.normal(size=(9, 5))
    covariance = np.cov(x.T, bias=True)
    precision, offsets = np.linalg.inv(covariance + RIDGE * np.eye(5)), new - x.mean(axis=0)
    wanted = np.sum(offsets @ precision * offsets, axis=1) / np.trace(covariance @ precision)
    np.testing.assert_allclose(Ellipsoid.of(x).score(np, new)[:, 0], wanted)


def test_images_have_no_novelty():
    images = np.random.default_rng(0).normal(size=(30, 4, 4, 1))
    with pytest.raises(ValueError, match="needs a table"):
        novelty(schema_of(images), images)
