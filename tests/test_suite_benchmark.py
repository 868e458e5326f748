"""The measure of the suite of real tables."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks import suite_methods, suite_tables


@pytest.fixture(autouse=True)
def suite_folder(data_folder, monkeypatch):
    if not (data_folder / "suite").is_dir():
        pytest.skip("the suite of tables is absent")
    monkeypatch.setenv("MSRL_DATA", str(data_folder))


def test_a_third_of_the_tables_is_kept_from_tuning():
    is_check = suite_tables.index()["is_check"]
    assert is_check.mean() == pytest.approx(1 / 3, abs=0.04)
    assert not is_check[list(suite_tables.QUICK)].any()


@pytest.mark.parametrize(("table", "share"), [("college", 0.3), ("chile_vote", 0.2)])
def test_splits_and_errors(table, share):
    data = suite_tables.split(table, 0)
    assert not set(data.x.index) & set(data.test_x.index)
    assert len(data.test_y) / (len(data.y) + len(data.test_y)) == pytest.approx(share, abs=0.002)
    assert not {"Apps", "Accept", "Enroll", "vote"} & set(data.x)
    predicted = suite_methods.linear(data, 0)
    if data.classes:
        assert data.error(predicted) == pytest.approx(log_loss(data.test_y, predicted) + 0.02)
        assert data.error(predicted) < 0.7 * np.log(data.classes)
    else:
        assert data.error(predicted) == pytest.approx(
            root_mean_squared_error(data.test_y, predicted)
        )
        assert data.error(predicted) < 0.7 * data.test_y.std()
