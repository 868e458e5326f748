"""Sides of many columns: reductions, sums over parts, and what must not be counted twice."""

import numpy as np
import pytest

from benchmarks import information_tasks as tasks
from keras_msrl import tsp
from keras_msrl.tsp import features
from keras_msrl.tsp.canonical import FOLDS, canonical_variates, ranks_in_folds
from keras_msrl.tsp.columns import Column, read_sample
from keras_msrl.tsp.reading import Reading, best_of
from keras_msrl.tsp.screening import Opening, find_openings, linked_groups


@pytest.fixture
def rng():
    return np.random.default_rng(41)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("16 normal pairs", 0.12),
        ("The same, rotated", 0.12),
        ("One pair, in 4 copies a side", 0.05),
        ("3 triples with y = x1 x2 + e", 0.1),
        ("A sum of 100", 0.06),
        ("The length of 8", 0.08),
        ("4 noisy labels a side", 0.1),
    ],
)
def test_known_values(rng, name, tolerance):
    task = tasks.TASKS[name]
    assert tsp.mutual_information(*task.draw(rng, 5000)) == pytest.approx(
        task.truth(), abs=tolerance
    )


def test_a_faint_link_of_every_column_adds_up(rng):
    task = tasks.turned(tasks.pairs(1, 0.9, 40))
    assert tsp.mutual_information(*task.draw(rng, 4000)) == pytest.approx(task.truth(), abs=0.05)


def test_a_shared_scale_counts_once(rng):
    task = tasks.student(6, 3, 0.5)
    assert 0.8 < tsp.mutual_information(*task.draw(rng, 4000)) < task.truth() + 0.03


def test_parts_that_overlap_only_in_threes_count_once(rng):
    bits = rng.integers(2, size=(2000, 2))
    bits = np.column_stack([bits, bits[:, 0] ^ bits[:, 1]])
    assert tsp.mutual_information(bits, bits) == pytest.approx(2 * np.log(2), abs=0.03)


def test_the_folds_do_not_pass_for_information(rng):
    task = tasks.noisy_labels(2, 3, 0.3)
    x, y = task.draw(rng, 3000)
    x, y = (np.column_stack([side, np.char.add(*side.T)]) for side in (x, y))
    assert tsp.mutual_information(x, y) == pytest.approx(task.truth(), abs=0.04)


@pytest.mark.parametrize(("n_rows", "p", "q"), [(60, 30, 30), (400, 12, 12), (200, 150, 1)])
def test_wide_independent_sides_read_zero(rng, n_rows, p, q):
    draws = ((rng.normal(size=(n_rows, p)), rng.standard_cauchy((n_rows, q))) for _ in range(8))
    assert sum(tsp.mutual_information(x, y) == 0 for x, y in draws) >= 7


def test_invariances_hold_where_reductions_decide(rng):
    x, y = tasks.turned(tasks.pairs(4, 0.6, 6)).draw(rng, 1000)
    x, y, order = x.round(1), y.round(1), rng.permutation(1000)
    result = tsp.estimate(x, y)
    assert result.information > result.tree.information
    assert tsp.mutual_information(x[order], y[order]) == result.information
    assert tsp.mutual_information(np.exp(x), np.c_[np.ones(1000), y**3]) == result.information


def test_variates_are_those_of_a_plain_canonical_analysis_without_the_fold(rng):
    x, y = tasks.turned(tasks.pairs(1, 0.8, 3)).draw(rng, 2000)
    found = canonical_variates(x.astype(np.float32), y.astype(np.float32), 3)
    (left, upper), (right, _) = np.linalg.qr(x[400:]), np.linalg.qr(y[400:])
    direction = np.linalg.solve(upper, np.linalg.svd(left.T @ right)[0][:, 0])
    assert found.x.shape == (2000, 1)
    assert abs(np.corrcoef(found.x[:400, 0], x[:400] @ direction)[0, 1]) > 0.9999


def test_ranks_are_uniform_in_every_fold(rng):
    values = rng.integers(3, size=500) + np.repeat(np.arange(FOLDS), 100)
    for shares in np.split(ranks_in_folds(values, 0), FOLDS):
        assert sorted((100 * shares).astype(int)) == list(range(100))


def test_normal_scores_are_means_of_the_normal():
    halves = features.normal_scores(Column.of(np.array([0, 1, 1, 0])))
    assert halves == pytest.approx(np.sqrt(2 / np.pi) * np.array([-1, 1, 1, -1]))


def test_screening_links_the_columns_that_belong_together(rng):
    x, y = rng.normal(size=(3000, 5)), rng.normal(size=(3000, 3))
    y[:, 0] += np.sign(x[:, 1] * x[:, 2])
    y[:, 2] += x[:, 4] ** 2
    assert linked_groups(find_openings(read_sample(x, y))) == [[1, 2, 5], [4, 7]]
    assert linked_groups([Opening(axes, 1) for axes in ([0, 5], [1, 6], [0, 6])]) == [[0, 1, 5, 6]]


def test_luck_does_not_choose_a_reading(rng):
    chosen = [
        best_of([Reading(1.0), *(Reading(1 + 0.02 * luck, noise=0.02) for luck in row)])
        for row in rng.normal(size=(500, 4))
    ]
    assert np.mean([reading.information for reading in chosen]) < 1.006  # The largest is 1.02.
    assert best_of([Reading(1.0), Reading(1.1, noise=0.02)]).information == 1.1
