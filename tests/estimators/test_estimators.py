import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from keras_msrl import (
    MSRLClassifier,
    MSRLRegressor,
    MSRLTransformer,
    NothingFoundWarning,
    load,
)
from keras_msrl.datasets import make_simulation
from keras_msrl.estimators.dimension import default_dim
from keras_msrl.fitting import run as fitting

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


def make_table(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": 1e9 + rng.normal(size=n),
            "noise": rng.standard_cauchy(n),
            "colour": rng.choice(["grün", "red", "青"], n),
            "is new": rng.random(n) < 0.5,
            "when": pd.to_datetime(rng.integers(1.5e9, 1.7e9, n), unit="s"),
        }
    )
    y = table["size"] - 1e9 + 2 * (table["colour"] == "青") + 0.2 * rng.normal(size=n)
    table.loc[::9, "noise"] = np.nan
    table.loc[(table.index % 7 == 0) & (table["colour"] == "red"), "colour"] = None
    return table, y.rename("target")


TABLE, TARGET = make_table(350)
NEW, NEW_TARGET = make_table(500, seed=1)


@pytest.fixture(scope="module")
def regressor():
    return MSRLRegressor(max_steps=600, random_state=0).fit(TABLE, TARGET)


@parametrize_with_checks(
    [cls(hidden=(16,), max_steps=32) for cls in (MSRLTransformer, MSRLRegressor, MSRLClassifier)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_a_raw_table_is_learned(regressor):
    assert regressor.score(NEW, NEW_TARGET) > 0.93
    assert regressor.mutual_information_ > 1
    assert regressor.found_information_
    quantiles = regressor.predict_quantiles(NEW, [0.05, 0.5, 0.95])
    assert (np.diff(quantiles, axis=1) > 0).all()
    assert 0.8 < np.mean(NEW_TARGET.between(quantiles[:, 0], quantiles[:, 2])) < 0.99


def test_importance_finds_the_columns_that_matter(regressor):
    lost = regressor.permutation_importance(NEW, NEW_TARGET)["information_lost"]
    assert list(lost.index[:2]) == ["size", "colour"]
    assert lost.iloc[1] > 0.3
    assert lost.iloc[2:].max() < 0.05


@pytest.mark.parametrize(
    "options", [{}, {"condition_on": ["is new", "colour"], "reference": "sphere"}, {"hidden": ()}]
)
def test_importance_equals_shuffling_the_raw_columns(options):
    fitted = MSRLRegressor(max_steps=64, random_state=0, **options).fit(TABLE, TARGET)
    found = fitted.permutation_importance(NEW, NEW_TARGET, n_repeats=2)["information_lost"]
    rng, whole = np.random.default_rng(0), fitted.conditional(NEW).density_ratios(NEW_TARGET)
    for name in ("size", "noise", "is new", "when", "colour"):  # Numbers draw first.
        shuffles = [NEW[name].array[rng.permutation(len(NEW))] for _ in range(2)]
        laws = [fitted.conditional(NEW.assign(**{name: values})) for values in shuffles]
        without = np.mean([whole, *(law.density_ratios(NEW_TARGET) for law in laws)], axis=0)
        assert found[name] == pytest.approx(np.log(whole / without).mean(), abs=1e-5)


def test_chunks_change_no_result(regressor, monkeypatch):
    wanted = regressor.predict(NEW)
    monkeypatch.setattr("keras_msrl.prediction.predictor.READ_ROWS", 130)
    monkeypatch.setattr("keras_msrl.prediction.table_network.TableNetwork.chunk_rows", 50)
    np.testing.assert_allclose(regressor.predict(NEW), wanted, rtol=1e-10)


def test_columns_are_matched_by_name_in_pandas_and_polars(regressor):
    wanted = regressor.transform(NEW)
    shuffled = NEW[NEW.columns[::-1]].assign(extra=1)
    np.testing.assert_array_equal(regressor.transform(shuffled), wanted)
    np.testing.assert_array_equal(regressor.transform(pl.from_pandas(shuffled)), wanted)
    from_polars = clone(regressor).fit(pl.from_pandas(TABLE), pl.from_pandas(TARGET))
    np.testing.assert_array_equal(from_polars.transform(NEW), wanted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="colour"), "missing.*colour"),
        (lambda table: table.assign(size="big"), "'size' held number.*'big'"),
        (lambda table: table.assign(colour=3.5), "'colour' held category"),
        (lambda table: table.assign(when=45000), "'when' held date"),
        (lambda table: table.assign(size=np.inf), "'size'.*infinite"),
    ],
)
def test_a_missing_or_retyped_column_is_named(regressor, change, message):
    with pytest.raises(ValueError, match=message):
        regressor.predict(change(NEW))


def test_strange_values_give_finite_results(regressor):
    strange = NEW[:4].assign(
        size=[1e308, -1e308, np.nan, 0], colour="unseen", when=pd.NaT, noise=None
    )
    r = regressor.transform(strange)
    assert ((r >= 0) & (r <= 1)).all()
    assert np.isfinite(regressor.predict_quantiles(strange)).all()


def test_chunks_equal_single_rows(regressor):
    many = pd.concat([NEW] * 20)
    np.testing.assert_allclose(regressor.transform(many)[-1:], regressor.transform(NEW[-1:]))
    np.testing.assert_allclose(regressor.predict(many)[-1:], regressor.predict(NEW[-1:]))


def test_many_categories_are_used_and_identifiers_are_not():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(0, 150, 3000), rng.normal(size=150)
    table = pd.DataFrame(
        {"shop": [f"s{code}" for code in shops], "id": [f"r{i}" for i in range(3000)]}
    )
    table["pair"] = [f"p{code}" for code in rng.integers(0, 700, 3000)]
    y = effects[shops] + 0.3 * rng.normal(size=3000)
    fitted = MSRLRegressor(1, max_steps=400, random_state=0).fit(table[:2000], y[:2000])
    assert fitted.score(table[2000:], y[2000:]) > 0.85
    assert fitted.predictor_.schema.encodings[0].columns[1].labels == []


def test_duplicates_and_groups_do_not_inflate_the_held_out_figure():
    rng = np.random.default_rng(0)
    x, y = np.repeat(rng.normal(size=(70, 5)), 5, axis=0), np.repeat(rng.normal(size=70), 5)
    with pytest.warns(NothingFoundWarning):
        assert not MSRLRegressor(max_steps=600, random_state=0).fit(x, y).found_information_
    near = x + 0.001 * rng.normal(size=x.shape)
    assert MSRLRegressor(max_steps=600, random_state=0).fit(near, y).mutual_information_ > 0.1
    with pytest.warns(NothingFoundWarning):
        MSRLRegressor(max_steps=600, random_state=0).fit(near, y, groups=np.arange(350) // 5)


def test_own_validation_data_is_what_is_scored(regressor):
    with pytest.warns(NothingFoundWarning, match="500 held-out"):
        clone(regressor).fit(TABLE, TARGET, validation_data=(NEW, NEW_TARGET[::-1]))


def test_a_fit_does_not_depend_on_earlier_fits(regressor):
    MSRLRegressor(max_steps=600, random_state=5).fit(NEW[:350], NEW_TARGET[:350] ** 2)
    kept = list(fitting._idle_models.values())
    np.testing.assert_array_equal(
        clone(regressor).fit(TABLE, TARGET).predict(NEW), regressor.predict(NEW)
    )
    assert set(fitting._idle_models.values()) == set(kept)


def test_pipeline_search_pickle_and_output_frames(regressor):
    x, y = make_simulation("II", "i", n=300, p=3)
    steps = make_pipeline(MSRLTransformer(1, reference=None, random_state=0), Ridge())
    search = GridSearchCV(steps, {"msrltransformer__max_steps": [1, 300]}, cv=2, n_jobs=2).fit(x, y)
    assert search.best_params_ == {"msrltransformer__max_steps": 300}
    copy = pickle.loads(pickle.dumps(regressor)).set_output(transform="pandas")
    frame = copy.transform(NEW[5:9])
    assert (list(frame.columns), list(frame.index)) == (
        ["msrlregressor0", "msrlregressor1"],
        [5, 6, 7, 8],
    )
    np.testing.assert_array_equal(frame, regressor.transform(NEW[5:9]))


def test_automatic_dimension():
    x, y = make_simulation("I", "i", n=400, p=2)
    fitted = MSRLTransformer("auto", max_steps=300, random_state=0, verbose=False).fit(x, y)
    assert fitted.n_components_ == fitted.dimension_selection_.dim == 1


@pytest.mark.parametrize(("classes", "dim"), [(2, 2), (3, 2), (4, 3), (7, 6), (10, 7), (2000, 8)])
def test_the_default_dimension_grows_with_the_classes(classes, dim):
    assert default_dim(pd.DataFrame({"y": range(classes)}), ["categorical"]) == dim


def test_a_classifier_takes_that_dimension():
    labels = pd.qcut(TARGET, 5, labels=False)
    assert MSRLClassifier(max_steps=8).fit(TABLE, labels).transform(NEW).shape == (500, 4)


def test_rare_classes_and_conditioning():
    labels = np.where(TARGET > 1, "high", "low").astype(object)
    labels[3] = "once"
    fitted = MSRLClassifier(1, condition_on=["colour"], random_state=0).fit(TABLE, labels)
    assert list(fitted.classes_) == ["high", "low", "once"]
    assert fitted.score(NEW, np.where(NEW_TARGET > 1, "high", "low")) > 0.9
    np.testing.assert_array_equal(fitted.transform(NEW), fitted.transform(NEW.assign(colour="red")))


def test_long_fits_show_progress(regressor, monkeypatch, capsys):
    monkeypatch.setattr(fitting, "QUIET_SECONDS", 0)
    clone(regressor).fit(TABLE, TARGET)
    assert "nats held out" in capsys.readouterr().err


def test_saved_file_round_trips_without_pickle_or_tensorflow(regressor, tmp_path):
    regressor.save(tmp_path / "m.msrl")
    loaded = load(tmp_path / "m.msrl")
    assert loaded.get_params() == regressor.get_params()
    np.testing.assert_array_equal(loaded.predict_quantiles(NEW), regressor.predict_quantiles(NEW))
    with zipfile.ZipFile(tmp_path / "m.msrl") as file:
        assert all(isinstance(json.loads(file.read(name)), dict) for name in file.namelist())
    program = (
        "import sys, keras_msrl, keras_msrl.tsp, keras_msrl.baselines; keras_msrl.load('m.msrl');"
        "print({'tensorflow', 'keras', 'dcor'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).strip() == b"set()"
    )


def test_damaged_and_newer_files_are_refused(regressor, tmp_path):
    path = tmp_path / "m.msrl"
    regressor.save(path)
    whole = path.read_bytes()
    for broken in (whole[: len(whole) // 2], b"", whole[:500] + bytes(50) + whole[550:]):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="truncated, damaged"):
            load(path)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("header.json", '{"format_version": 99}')
    with pytest.raises(ValueError, match="newer release"):
        load(path)


def test_a_failed_save_leaves_the_earlier_file(regressor, tmp_path):
    regressor.save(tmp_path / "m.msrl")
    broken = pickle.loads(pickle.dumps(regressor))
    broken.history_ = object()
    with pytest.raises(TypeError):
        broken.save(tmp_path / "m.msrl")
    assert [path.name for path in tmp_path.iterdir()] == ["m.msrl"]
    assert load(tmp_path / "m.msrl").history_ == regressor.history_
