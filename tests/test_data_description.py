"""Encodings, response summaries, calibration and splits: NumPy only, with seeded properties."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from keras_msrl import records
from keras_msrl.calibration import follow_reference, order_by_usefulness
from keras_msrl.category_means import encode_with_category_means
from keras_msrl.columns import as_table
from keras_msrl.conditional import ColumnModel
from keras_msrl.files import atomic_path
from keras_msrl.formulas import MIXTURE_WIDTH, perceptron_shapes
from keras_msrl.grid import learn_grid
from keras_msrl.learn_encoding import learn_encoding
from keras_msrl.references import reference_bank
from keras_msrl.responses import learn_response
from keras_msrl.splits import assign_folds, hold_out, split_units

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
    encoded = learn_encoding(values).encode(values)[:, 0]
    assert encoded.std() == pytest.approx(1, abs=1e-3)
    assert (np.diff(encoded) >= 0).all()
    assert len(np.unique(encoded)) >= 0.99 * len(np.unique(values))


@pytest.mark.parametrize("name", SAMPLES)
def test_grid_is_bounded_and_keeps_the_mean(name):
    values = SAMPLES[name]
    grid = learn_grid(values)
    assert 2 <= len(grid.shares) <= 400
    np.testing.assert_allclose(np.bincount(grid.locate(values)) / len(values), grid.shares)
    assert grid.shares @ grid.means == pytest.approx(values.mean())
    assert (np.diff(np.column_stack([grid.lows, grid.highs]).ravel()) >= 0).all()
    assert np.isfinite(grid.describe(values)).all()


@pytest.mark.parametrize("seed", range(4))
def test_conditional_statistics_equal_those_of_draws(seed):
    rng = np.random.default_rng(seed)
    grid = learn_grid(SAMPLES["mostly zero" if seed % 2 else "normal"])
    model = ColumnModel(
        grid, [rng.normal(0, 0.5, s) for s in perceptron_shapes((2, MIXTURE_WIDTH))]
    )
    inputs = rng.normal(size=(1, 2))
    chances = model.probabilities(np, inputs)
    bins = rng.choice(len(grid.shares), 400_000, p=chances[0])
    draws = rng.uniform(grid.lows[bins], grid.highs[bins])
    levels = [0.1, 0.5, 0.97]
    found = model.quantiles(np, chances, levels)
    assert (np.mean(draws[:, None] < found - 1e-9, axis=0) < np.add(levels, 0.003)).all()
    assert (np.mean(draws[:, None] <= found + 1e-9, axis=0) > np.add(levels, -0.003)).all()
    assert model.mean(np, inputs, chances)[0, 0] == pytest.approx(draws.mean(), abs=0.02)
    ratios = model.density_ratio(np.repeat(inputs, len(grid.means), 0), grid.means)
    np.testing.assert_allclose(ratios, 0.999 * chances[0] / grid.shares + 0.001, rtol=1e-6)


@pytest.mark.parametrize(
    ("y", "kinds"),
    [
        (np.arange(110) % 11 * 10, ["continuous"]),
        (np.arange(100) % 5 + 1, ["continuous"]),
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
    when = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=900, freq="D")})
    encoding = learn_encoding(when)
    assert np.array(encoding.cycle_periods) / 86_400 == pytest.approx([7, 365.2425])
    elsewhere = when["t"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").dt.as_unit("ms")
    for same in (elsewhere, when["t"].dt.date):
        np.testing.assert_array_equal(encoding.encode(same), encoding.encode(when))


def test_categories_gaps_and_records():
    table = pd.DataFrame(
        {"c": pd.Categorical([1, 1, 1, 2, 2, None, None, 7]), "v": [np.nan, *range(7)]}
    )
    encoding = records.loads(records.dumps(learn_encoding(table, allows_gaps=True)))
    new = encoding.encode(pd.DataFrame({"v": [3, np.nan, 3, 3], "c": [1.0, 2.0, np.nan, 7.0]}))
    np.testing.assert_array_equal(
        new, [[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0.25, 0.25]]
    )


def test_category_means_never_show_a_row_its_own_response():
    table = pd.DataFrame({"c": np.arange(2000).astype(str).repeat(2)})
    y = np.random.default_rng(0).normal(size=(4000, 1))
    encoding = learn_encoding(table)
    training = encode_with_category_means(encoding, table, np.arange(4000), y)
    assert abs(np.corrcoef(training[:, -1], y[:, 0])[0, 1]) < 0.06
    assert np.corrcoef(encoding.encode(table)[:, -1], y[:, 0])[0, 1] > 0.6


@pytest.mark.parametrize("bad", [{"a": 1}, pd.DataFrame([[1, 2]], columns=["a", "a"])])
def test_things_that_are_not_tables_are_refused(bad):
    with pytest.raises(ValueError, match="`x`"):
        as_table(bad)


@pytest.mark.parametrize("seed", range(3))
def test_calibration_is_the_interpolated_quantile_map_and_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    latent = rng.gamma(2, size=(20_000, 2)) @ rng.normal(size=(2, 2))
    calibration = follow_reference(latent, *reference_bank("uniform", 2, 0), is_spherical=False)
    r, white = calibration.apply(np, latent), (latent - calibration.centre) @ calibration.rotation
    for column in range(2):
        squashed = white[:, column] / np.sqrt(4 + white[:, column] ** 2)
        naive = np.interp(squashed, calibration.knots[column], calibration.quantiles[column])
        np.testing.assert_allclose(r[:, column], naive, atol=1e-12)
        assert stats.kstest(r[:, column], "uniform").statistic < 0.01
        assert (np.diff(r[np.argsort(white[:, column]), column]) > 0).all()


def test_calibration_of_few_rows_does_not_magnify_rounding_errors():
    bank, rng = reference_bank("gaussian", 2, 0), np.random.default_rng(0)
    points = np.linspace(-4, 4, 20_001)[:, None] * np.ones(2)
    for _ in range(10):
        latent = rng.normal(size=(100, 2)).clip(-1.5, 1.5)
        r = follow_reference(latent, *bank, is_spherical=False).apply(np, points)
        assert (np.abs(np.diff(r, axis=0)) / np.diff(points, axis=0)).max() < 150


def test_the_linear_predictor_comes_first_and_then_the_spread():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(20_000, 3))
    y = 2 * truth[:, 0] + np.exp(truth[:, 1]) * rng.normal(size=20_000)
    latent = truth @ rng.normal(size=(3, 3)) + 5
    slices = [np.digitize(y, np.quantile(y, np.linspace(0.1, 0.9, 9)))]
    r = order_by_usefulness(latent, y[:, None], slices).apply(np, latent)
    assert (np.abs(np.mean(r * truth, axis=0)) > 0.97).all()


def test_a_discrete_or_misshapen_sampler_is_refused():
    with pytest.raises(ValueError, match="continuous"):
        reference_bank(lambda rng, shape: rng.integers(0, 2, shape), 2, 0)
    with pytest.raises(ValueError, match="shape"):
        reference_bank(lambda rng, shape: rng.normal(size=shape[0]), 2, 0)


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


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    def write(name, fail=False):
        with atomic_path(tmp_path / "out") as scratch:
            scratch.mkdir()
            (scratch / name).touch()
            if fail:
                raise KeyboardInterrupt

    write("first")
    write("second")
    with pytest.raises(KeyboardInterrupt):
        write("third", fail=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "second"]
