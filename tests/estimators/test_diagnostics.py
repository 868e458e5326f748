import numpy as np
import pandas as pd
import pytest

from keras_msrl import MSRLClassifier, MSRLRegressor, MSRLTransformer, load


def draw(n, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n, 4)), columns=["level", "noise", "risk", "other"])
    return x, 2 * x["level"] + np.exp(x["risk"] / 1.5) * rng.normal(size=n)


NEW = draw(1200, 1)


@pytest.fixture(scope="module")
def fitted():
    return MSRLRegressor(3, max_steps=500, random_state=0).fit(*draw(2000, 0))


@pytest.fixture(scope="module")
def narrow():
    return MSRLRegressor(1, max_steps=300, random_state=0).fit(*draw(2000, 0))


def test_too_few_coordinates_are_rejected_and_enough_are_not(fitted, narrow):
    lacking, enough = narrow.sufficiency_test(*NEW), fitted.sufficiency_test(*NEW)
    assert lacking.pvalue < 0.001 and lacking.tolerance < lacking.low < lacking.information
    assert enough.pvalue > 0.5 and enough.information < 0.05
    assert narrow.sufficiency_test(*NEW, tolerance=1).pvalue > 0.5


def test_each_coordinate_gets_its_role_and_columns(fitted):
    frame = fitted.describe_coordinates(*NEW)
    assert list(frame.index) == ["R1", "R2", "R3"]
    assert frame["role"].tolist()[:2] == ["mean", "spread"]
    assert frame.loc["R1", "leading_columns"] == ["level"]
    assert frame.loc["R2", "leading_columns"][0] == "risk"
    assert frame["added_nats"].is_monotonic_decreasing
    low, high = fitted.mutual_information_interval_
    assert low - 0.2 < frame["added_nats"].sum() < high + 0.1


def test_the_interval_surrounds_the_estimate_and_is_saved(fitted, tmp_path):
    low, high = fitted.mutual_information_interval_
    assert low < fitted.mutual_information_ < high < low + 0.25
    fitted.save(tmp_path / "m.msrl")
    assert load(tmp_path / "m.msrl").mutual_information_interval_.tolist() == [low, high]


def test_copies_groups_and_weights_do_not_pass_for_information(fitted):
    x, y = (own[:200] for own in NEW)
    rows = np.tile(np.arange(200), 5)
    jitter = 0.01 * np.random.default_rng(0).normal(size=(1000, 5))
    alike = x.iloc[rows] + jitter[:, :4], y.iloc[rows] + jitter[:, 4]
    assert fitted.sufficiency_test(x.iloc[rows], y.iloc[rows]).information < 0.05
    assert fitted.sufficiency_test(*alike, groups=rows).information < 0.05
    x, y = (own[:500] for own in NEW)
    is_odd = np.arange(500) % 2
    spoilt = y + 5 * x["other"] * is_odd
    assert fitted.sufficiency_test(x, spoilt).pvalue < 0.05
    assert fitted.sufficiency_test(x, spoilt, sample_weight=1 - is_odd).pvalue > 0.5


def test_classes():
    x, y = draw(900, 2)
    labels = np.where(y > 0, "high", "low")
    classifier = MSRLClassifier(2, max_steps=200, random_state=0).fit(x[:600], labels[:600])
    assert classifier.describe_coordinates(x[600:], labels[600:])["role"].tolist() == [
        "class",
        "nothing",
    ]
    assert classifier.sufficiency_test(x[600:], labels[600:]).pvalue > 0.5


def test_a_mixed_response_with_gaps():
    x, y = draw(900, 3)
    responses = pd.DataFrame({"size": y, "grade": np.where(x["other"] > 0, "a", "b")})
    responses.loc[::3, "size"] = responses.loc[1::3, "grade"] = None
    model = MSRLTransformer(3, max_steps=300, random_state=0).fit(x[:500], responses[:500])
    roles = ", ".join(model.describe_coordinates(x[500:], responses[500:])["role"])
    assert "class of grade" in roles and "mean" in roles and "of size" in roles
    assert model.sufficiency_test(x[500:], responses[500:], tolerance=0.3).pvalue > 0.5


def test_bad_input_names_its_cause(fitted):
    with pytest.raises(ValueError, match="at least 50 independent rows"):
        fitted.describe_coordinates(*(own[:20] for own in NEW))
    with pytest.raises(ValueError, match="tolerance"):
        fitted.sufficiency_test(*NEW, tolerance=-1)
