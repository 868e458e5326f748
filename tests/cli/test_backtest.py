import json

import numpy as np
import pandas as pd
import pytest

import keras_msrl
from keras_msrl.cli.backtest import plan_backtest
from keras_msrl.cli.labelled import Labelled
from tests.support.command import msrl

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=400)


def rows_of(x, y=None):
    return Labelled(pd.DataFrame(x), pd.DataFrame({"y": RNG.normal(size=400) if y is None else y}))


def test_the_latest_column_of_dates_divides_rows_in_any_order():
    order = RNG.permutation(400)
    born = pd.to_datetime(RNG.integers(0, 9000, 400), unit="D")
    plan = plan_backtest(rows_of({"born": born, "sold": DAYS[order]}), None, ["continuous"])
    assert (plan.column, plan.since, len(plan.latest.x)) == ("sold", DAYS[320], 80)
    assert plan.earlier.x["sold"].max() == DAYS[319] and len(plan.earlier.x) == 320


def test_no_group_is_on_both_sides():
    shops = pd.Series(np.arange(400) % 10)
    plan = plan_backtest(rows_of({"day": DAYS}), shops, ["continuous"])
    assert (len(plan.earlier.x), len(plan.latest.x)) == (256, 16)
    assert not set(plan.groups) & set(shops[plan.latest.x.index])


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ({"z": np.arange(400)}, np.arange(400) % 2),
        ({"day": DAYS[[0] * 400], "z": np.arange(400)}, np.arange(400) % 2),
        ({"day": DAYS}, np.arange(400) >= 350),
        ({"day": DAYS}, np.arange(400) // 80),
    ],
)
def test_there_is_no_plan_without_earlier_rows_that_can_predict_later_ones(x, y):
    assert plan_backtest(rows_of(x, y), None, ["categorical"]) is None


def test_the_report_sees_a_change_coming_and_the_model_has_learned_it(tmp_path):
    z = RNG.normal(size=400)
    y = 3 * z + 10 * (np.arange(400) >= 320) + 0.5 * RNG.normal(size=400)
    frame = pd.DataFrame({"day": DAYS, "z": z, "y": y})
    frame.to_csv(tmp_path / "sales.csv", index=False)
    out = tmp_path / "result"
    said = msrl("fit", tmp_path / "sales.csv", "--target", "y", "--out", out, "--max-steps", 400)
    found = json.loads((out / "metrics.json").read_text())
    assert found["targets"]["y"]["scores"]["MSRL"]["rmse"] == pytest.approx(10, abs=0.5)
    assert found["latest"]["between_dates"]["y"]["scores"]["MSRL"]["rmse"] < 2
    assert (found["training_rows"], found["test_rows"]) == (400, 80)
    assert "with day from 2024-11-16" in said.stdout
    assert "test rows are the latest" in (out / "report.html").read_text()
    assert np.std(keras_msrl.load(out / "model.msrl").predict(frame[340:]) - y[340:]) < 1
