"""The independence test and the per-column scorers."""

import numpy as np
import pytest
from scipy import stats
from sklearn.feature_selection import SelectFdr, SelectKBest

from keras_msrl import tsp
from keras_msrl.tsp import independence
from keras_msrl.tsp.columns import read_sample
from keras_msrl.tsp.tables import Grid, coarsenings, gain_and_freedom


@pytest.fixture
def rng():
    return np.random.default_rng(78)


def test_drawn_tables_are_distributed_like_shuffled_ones(rng):
    sample = read_sample(rng.normal(size=90), rng.poisson(2, size=90))
    x, y = Grid.grow(sample, [0], 3), Grid.grow(sample, [1], 3)
    shuffles = np.argsort(rng.random((3000, 90)), axis=1)
    shuffled = list(coarsenings(x.tabulate(y, shuffles), 32))
    drawn = independence.draw_tables(list(coarsenings(x.tabulate(y), 32)), 3000, rng)
    for slow, fast in zip(shuffled, drawn, strict=True):
        assert (slow.sum(axis=0) == fast.sum(axis=0)).all()
        assert (slow.sum(axis=1) == fast.sum(axis=1)).all()
        assert np.allclose(slow.std(axis=2), fast.std(axis=2), rtol=0.1)
    statistics = (independence._statistic([family]).round(6) for family in (shuffled, drawn))
    assert stats.ks_2samp(*statistics).pvalue > 0.01


def test_gain_is_half_the_g_statistic(rng):
    table = rng.integers(1, 30, size=(4, 8))
    expected = stats.chi2_contingency(table, lambda_="log-likelihood")
    assert gain_and_freedom(table) == pytest.approx((expected.statistic / 2, expected.dof))


@pytest.mark.parametrize(("p", "q", "decimals"), [(1, 1, 9), (1, 1, 0), (2, 1, 1)])
def test_pvalues_are_uniform_under_independence(rng, p, q, decimals):
    draws = ([rng.normal(size=(80, w)).round(decimals) for w in (p, q)] for _ in range(150))
    pvalues = np.array(
        [tsp.independence_test(*d, seed, permutations=99).pvalue for seed, d in enumerate(draws)]
    )
    for level in (0.05, 0.5):
        assert stats.binomtest(np.sum(pvalues <= level), 150, level).pvalue > 0.005


def test_the_bound_is_no_smaller_than_fishers_exact_pvalue():
    x, y = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [90, 10, 15, 85], axis=1)
    exact = stats.fisher_exact([[90, 10], [15, 85]]).pvalue
    assert exact <= tsp.independence_test(x, y).pvalue < 1e-9


def test_it_sees_a_circle_behind_irrelevant_columns(rng):
    x, angle = rng.normal(size=(400, 7)), rng.uniform(0, 2 * np.pi, 400)
    x[:, 6] = np.cos(angle) + 0.2 * x[:, 6]
    assert 0 < tsp.independence_test(x, np.sin(angle)).pvalue < 0.01


@pytest.mark.parametrize("width", [1, 3])
def test_a_seed_gives_one_result_in_any_row_order(rng, width):
    x, y, order = rng.normal(size=(200, width)), rng.poisson(3, 200), rng.permutation(200)
    result = tsp.independence_test(x, y, seed=4)
    assert result == tsp.independence_test(np.exp(x[order]), y[order], seed=4)
    assert len({tsp.independence_test(x, y, seed).pvalue for seed in range(5)}) > 1


def test_bad_numbers_of_permutations(rng):
    x, y = rng.normal(size=(2, 100, 2))
    with pytest.raises(ValueError, match="`permutations` must be"):
        tsp.independence_test(x, y, permutations=0)
    with pytest.raises(ValueError, match="Lower `permutations`"):
        tsp.independence_test(x, y, permutations=10**9)


def test_scorers_drive_scikit_learns_selectors(rng):
    x = rng.normal(size=(1000, 5))
    y = np.where(x[:, 1] ** 2 + x[:, 3] > 1, "high", "low")
    for selector in (SelectKBest(tsp.column_scores, k=2), SelectFdr(tsp.column_tests, alpha=0.01)):
        assert selector.fit(x, y).get_support(indices=True).tolist() == [1, 3]
        assert selector.scores_.tolist() == [tsp.mutual_information(c, y) for c in x.T]
    assert selector.pvalues_.tolist() == [tsp.independence_test(c, y).pvalue for c in x.T]
