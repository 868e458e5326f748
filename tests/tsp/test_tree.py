"""Growth and pruning against published values, a naive tree and brute force."""

from itertools import product, zip_longest

import numpy as np
import pandas as pd
import pytest

from keras_msrl import tsp
from keras_msrl.tsp import pruning


def wave(seed, n, p=1, q=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, np.sin(2 * x[:, :1]) + 0.5 * rng.normal(size=(n, q))


@pytest.mark.parametrize(
    ("seed", "n", "p", "q", "cell", "information", "n_leaves"),
    [
        (1, 1000, 1, 1, 16, 0.304212263, 40),
        (2, 10_000, 1, 1, 108, 0.325028180, 64),
        (3, 10_000, 2, 1, 108, 0.182181248, 64),
        (4, 5000, 2, 2, 61, 0.311515601, 64),
    ],
)
def test_full_tree_equals_the_reference(seed, n, p, q, cell, information, n_leaves):
    tree = tsp.grow(*wave(seed, n, p, q), min_cell_size=cell, axes="cyclic")
    assert tree.information == pytest.approx(information, abs=1e-9)
    assert tree.n_leaves == n_leaves


def naive_information(x, y, cell):
    data, p = np.hstack([x, y]), x.shape[1]
    turns = zip_longest(range(p), range(p, data.shape[1]))
    axes = [axis for pair in turns for axis in pair if axis is not None]

    def visit(in_x, in_y, depth):
        inside = in_x & in_y
        if inside.sum() // 2 < cell:
            return inside.mean() * np.log(inside.mean() / (in_x.mean() * in_y.mean()))
        axis = axes[depth % len(axes)]
        left = data[:, axis] <= np.sort(data[inside, axis])[(inside.sum() - 1) // 2]
        boxes = [(in_x & s, in_y) if axis < p else (in_x, in_y & s) for s in (left, ~left)]
        return sum(visit(*box, depth + 1) for box in boxes)

    return visit(np.ones(len(x), bool), np.ones(len(x), bool), 0)


@pytest.mark.parametrize("seed", range(12))
def test_full_tree_equals_a_naive_one(seed):
    n, p, q, cell = np.random.default_rng(seed).integers([5, 1, 1, 1], [900, 5, 4, 9])
    x, y = wave(seed, n, p, q)
    assert tsp.grow(x, y, cell).information == pytest.approx(naive_information(x, y, cell))


@pytest.mark.parametrize("axes", ["cyclic", "adaptive"])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_cells_partition_the_rows_and_count_their_marginals(axes, decimals):
    x, y = (side.round(decimals) for side in wave(5, 600, 3, 2))
    tree = tsp.grow(x, y, 4, axes)
    cells = tree.cells()

    def inside(side, name):
        low, high = (
            np.column_stack([cells[f"{name}[{j}] {end}"] for j in range(side.shape[1])])
            for end in ("from", "to")
        )
        return ((side[:, None] >= low) & (side[:, None] <= high)).all(axis=2)

    in_x, in_y = inside(x, "x"), inside(y, "y")
    assert ((in_x & in_y).sum(axis=1) == 1).all()
    assert (cells["rows"] == (in_x & in_y).sum(axis=0)).all()
    assert (cells["x_rows"] == in_x.sum(axis=0)).all()
    assert (cells["y_rows"] == in_y.sum(axis=0)).all()
    assert pd.DataFrame(cells)["information"].sum() == pytest.approx(tree.information)


def test_full_tree_of_a_discrete_table_is_its_plug_in_information():
    rng = np.random.default_rng(0)
    x = rng.integers(6, size=3000)
    y = (x + rng.integers(3, size=3000)) % 7
    joint = pd.crosstab(x, y, normalize=True).to_numpy()
    ratios = joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))
    expected = np.sum(joint[joint > 0] * np.log(ratios[joint > 0]))
    assert tsp.grow(x, y, 1).information == pytest.approx(expected, abs=1e-12)


def every_pruning(tree, node=0):
    alone, child = [(1, tree.terms[node])], tree.left[node]
    if child < 0:
        return alone
    pairs = product(every_pruning(tree, child), every_pruning(tree, child + 1))
    return alone + [(a[0] + b[0], a[1] + b[1]) for a, b in pairs]


@pytest.mark.parametrize("seed", range(8))
def test_both_prunings_equal_brute_force(seed):
    x, y = wave(seed, 70 + 9 * seed, 1 + seed % 2)
    tree = tsp.grow(x, y.round(9 if seed % 3 else 0), 7)
    sizes, values = np.transpose(sorted(every_pruning(tree)))
    for size in range(1, tree.n_leaves + 1):
        best = tree.best_subtree(size)
        assert best.n_leaves == size
        assert best.information == pytest.approx(values[sizes == size].max(), abs=1e-12)

    chosen = set()
    for multiplier in [0, *np.geomspace(1e-5, 1e-2, 25)]:
        objective = values - multiplier * tree.confidence_radius(sizes) * (sizes > 1)
        best = np.argmax(objective > objective.max() - 1e-12)
        chosen.add(sizes[best])
        for method in ("family", "minimum_cost"):
            pruned = tree.prune(multiplier, method=method)
            assert pruned.n_leaves == sizes[best]
            assert pruned.information == pytest.approx(values[best], abs=1e-12)
    assert len(chosen) > 1


def test_the_prunings_agree_on_a_large_tree():
    tree = tsp.grow(*wave(0, 5000), 4)
    for multiplier in (None, 1e-7, 1e-6, 3e-6):
        family, exact = (tree.prune(multiplier, method=m) for m in ("family", "minimum_cost"))
        assert 1 < family.n_leaves == exact.n_leaves < tree.n_leaves
        assert family.information == pytest.approx(exact.information)


def test_the_papers_penalty():
    tree = tsp.grow(*wave(1, 1000), 16)
    complexity = np.log(8 / np.exp(-10)) + 40 * (3 * np.log(2) + 2 * np.log(1000))
    assert tree.confidence_radius() == pytest.approx(12 / 0.016 * np.sqrt(0.008 * complexity))
    assert (tree.prune(1.0).n_leaves, tree.prune(1.0).information) == (1, 0.0)


def test_default_pruning_leaves_one_cell_under_independence():
    draws = np.random.default_rng(0).normal(size=(40, 2, 1000))
    assert sum(tsp.grow(x, y, 16).prune().n_leaves == 1 for x, y in draws) >= 38


def test_bad_pruning_requests(monkeypatch):
    tree = tsp.grow(*wave(0, 200), 10)
    with pytest.raises(ValueError, match="multiplier"):
        tree.prune(-1.0)
    with pytest.raises(ValueError, match="method"):
        tree.prune(method="greedy")
    with pytest.raises(ValueError, match="has only 16"):
        tree.best_subtree(17)
    monkeypatch.setattr(pruning, "MAX_MINIMUM_COST_LEAVES", 8)
    with pytest.raises(ValueError, match="at most 8 leaves"):
        tree.prune(method="minimum_cost")


def test_plot_draws_every_leaf():
    from matplotlib.figure import Figure

    x, y = wave(0, 400)
    tree = tsp.grow(pd.Series(np.where(x[:, 0] > 0, "$up", "down$$"), name="sign"), y, 10)
    figure = Figure()
    ax = tree.plot(figure.subplots())
    figure.draw_without_rendering()
    assert len(ax.collections[0].get_paths()) == tree.n_leaves
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$up", "down$$"]
    with pytest.raises(ValueError, match="one x and one y"):
        tsp.grow(*wave(0, 100, 2)).plot()
