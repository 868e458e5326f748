import numpy as np
import pytest

from keras_msrl.data.grid import learn_grid
from keras_msrl.data.learn_encoding import learn_encoding
from keras_msrl.data.strays import find_codes, find_slips

NEAR_TEN = 10 + np.random.default_rng(0).normal(size=1000)
RATINGS = np.random.default_rng(0).integers(1, 6, size=1000).astype(float)


@pytest.mark.parametrize("others", [NEAR_TEN, NEAR_TEN[:40], RATINGS])
@pytest.mark.parametrize("slips", [[-999], [1e6], [1e6, 500], [-999] * 30, [9999, -999, 1e4]])
def test_slips_leave_the_bins_of_the_other_values(others, slips):
    found, wanted = learn_grid(np.r_[others, slips]), learn_grid(others)
    assert np.isnan(found.without_slips(np.array(slips, float))).all()
    assert not np.isin(slips, found.slips).any()
    np.testing.assert_array_equal(found.means, wanted.means)
    assert found.spread == wanted.spread


@pytest.mark.parametrize("rows", [30, 1000])
def test_long_tails_and_rare_claims_are_not_slips(rows):
    rng = np.random.default_rng(0)
    for draw in (
        lambda: rng.lognormal(0, 2, rows),
        lambda: rng.pareto(1, rows),
        lambda: rng.lognormal(7, 2, rows) * (rng.random(rows) < 0.03),
        lambda: rng.poisson(0.5, rows).astype(float),
    ):
        assert np.mean([len(find_slips(draw())) > 0 for _ in range(200)]) <= 0.01


def test_a_far_group_that_can_be_learned_is_not_a_slip():
    assert not len(find_slips(np.r_[NEAR_TEN, [5000.0] * 10]))
    assert not len(find_slips(np.r_[NEAR_TEN, 5000 + NEAR_TEN[:10]]))


@pytest.mark.parametrize("others", [NEAR_TEN, RATINGS])
@pytest.mark.parametrize("codes", [[-999], [9999], [-999, -998], [97, 98, 99]])
def test_a_code_gets_a_flag_and_leaves_the_scale_of_the_other_values(others, codes):
    table = np.r_[others, np.repeat(codes, 300)][:, None]
    found, wanted = learn_encoding(table), learn_encoding(others[:, None])
    features = found.encode(table)[0]
    np.testing.assert_array_equal(features[:1000, :1], wanted.encode(others[:, None])[0])
    assert not features[1000:, 0].any()
    np.testing.assert_array_equal(features[:, 1:], table == found.codes)
    assert sorted(found.codes) == codes


def test_skewed_and_sparse_columns_have_no_codes():
    rng = np.random.default_rng(0)
    for values in (rng.lognormal(0, 2, 1000).round(), np.maximum(NEAR_TEN - 11, 0), RATINGS):
        assert not len(find_codes(values))
