"""Answers and verdicts on shifted, repeated, dirty and rare data."""

import warnings

import numpy as np
import pytest

from keras_msrl import MSRL, MSRLTransformer, NothingFoundWarning, ShiftWarning, fit_best, load

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(5000, 4)), RNG.normal(size=5000)
LINEAR = 10 + 2 * X[:, 0] + X[:, 1] + 0.5 * NOISE
SHORT = {"max_steps": 128, "verbose": 0}


def explained(model):
    return 1 - np.mean((model.conditional(X[1000:]).mean() - LINEAR[1000:]) ** 2) / LINEAR.var()


@pytest.mark.parametrize("y", [np.arange(1000) / 100 + NOISE[:1000], np.sort(NOISE[:1000])])
def test_a_shift_of_the_response_is_named_and_is_not_information(model, y):
    with pytest.warns(NothingFoundWarning), pytest.warns(ShiftWarning, match="validation rows"):
        logs = model.fit(X[:1000], y, validation_split=0.2, **SHORT).history
    assert max(logs["val_information"]) <= 0.03
    assert model.evaluate(X[800:1000], y[800:], verbose=0)[1] <= 0.03


def test_information_is_still_found_among_shifted_rows(model):
    is_high = X[:2000, 0] > 0.5
    held_out = X[:2000][is_high], LINEAR[:2000][is_high]
    with pytest.warns(ShiftWarning, match=r"mean went from 1?[09]\.\d+ .* to 12\."):
        history = fit_best(model, X[2000:3000], LINEAR[2000:3000], held_out, steps=256)
    truth = np.log(held_out[1].std() / 0.5)
    assert history.best_logs["val_information"] == pytest.approx(truth, abs=0.1)


def test_a_second_fit_on_a_shuffled_higher_response_finds_nothing(model):
    model.fit(X[:1000], LINEAR[:1000], **SHORT)
    with pytest.warns(NothingFoundWarning), pytest.warns(ShiftWarning, match="this fit"):
        logs = model.fit(X[:1000], LINEAR[1000:2000] + 5, validation_split=0.2, **SHORT).history
    assert max(logs["val_information"]) <= 0.03


@pytest.mark.parametrize(
    "held_out", [{"validation_split": 0.2}, {"validation_data": "out_of_fold"}]
)
def test_records_that_differ_only_by_a_timestamp_are_not_information(model, held_out):
    record = np.tile(np.arange(150), 12)
    x = np.c_[X[record, :3], np.arange(len(record))]
    with pytest.warns(NothingFoundWarning):
        logs = model.fit(x, NOISE[record], max_steps=1200, verbose=0, **held_out).history
    assert logs["information"][-1] > 0.3  # It did memorise them.


def test_one_positive_in_500_is_found(model):
    y = np.arange(5000) % 500 == 0
    with warnings.catch_warnings(action="error", category=NothingFoundWarning):
        history = fit_best(model, X + 8 * np.outer(y, [1, 0, 0, 0]), y, steps=256)
    assert 0.005 < history.best_logs["val_information"] < 0.02


@pytest.mark.parametrize("slip", [-999, 1e6])
def test_a_slip_in_the_response_is_named_and_harms_no_other_row(model, slip):
    with pytest.warns(UserWarning, match=f"is {slip:.0f} in row 5 "):
        fit_best(model, X[:1000], np.where(np.arange(1000) == 5, slip, LINEAR[:1000]), steps=256)
    ends = model.conditional(X[1000:]).quantiles([0.05, 0.95])
    assert explained(model) > 0.93 and 0 < ends.min() < ends.max() < 20


def test_a_code_in_the_main_column_harms_no_other_row(model):
    x = X[:1000].copy()
    x[:300, 0] = -999
    fit_best(model, x, LINEAR[:1000], steps=256)
    assert explained(model) > 0.93  # The noise allows 0.95.


def test_classes_from_one_are_learned_as_classes_from_zero():
    y = np.digitize(X[:300, 0], [-0.5, 0.5])
    low, high = (
        MSRLTransformer(hidden=(16,), max_steps=32, random_state=0).fit(X[:300], y + k)
        for k in (0, 1)
    )
    assert high.response_kinds_ == ["categorical"]
    np.testing.assert_allclose(high.transform(X), low.transform(X), atol=1e-6)


def test_metrics_and_a_saved_model_follow_a_trend_as_predictions_do(tmp_path):
    x = np.c_[np.arange(1250), X[:1250, 1:]]
    y, model = 0.1 * x[:, 0] + NOISE[:1250], MSRL(seed=0)
    model.compile(metrics=["mae"], jit_compile=False)
    with pytest.warns(ShiftWarning):
        logs = model.fit(
            x, y, validation_split=0.2, steps_per_epoch=150, epochs=2, verbose=0
        ).history
        model.save(tmp_path / "m.keras")
        means = load(tmp_path / "m.keras").conditional(x[1000:]).mean()
    found = model.evaluate(x[1000:], y[1000:], verbose=0, return_dict=True)["mae"]
    assert logs["val_mae"][-1] == pytest.approx(found)
    assert found == pytest.approx(np.abs(means - y[1000:]).mean(), rel=1e-4) and found < 2
