"""Each fast term against a naive loop, in value and in gradient, and against known answers."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from keras_msrl._utils.tf_namespace import xp
from keras_msrl.data.learn_response import learn_response
from keras_msrl.data.references import onto_sphere
from keras_msrl.layers import objective
from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.critics import InformationCritic
from keras_msrl.layers.networks import ClassCritics, PackedNetwork, Perceptron
from keras_msrl.layers.options import Options
from keras_msrl.prediction import formulas

ROWS = 6


def make_critic(y, **changes):
    settings = {"dim": 2, "response": "auto", "reference": None, "reference_weight": 2.0}
    settings |= {"divergence": "kl", "critic": "auto", "pairs": "auto", "hidden": None}
    options = Options(**settings | {"critic_hidden": (5,), "condition_on": None} | changes)
    response = learn_response(y, options.response)
    critic = InformationCritic(options, Architecture([]), 2, response.layout, None)
    for layer in critic._flatten_layers():
        if isinstance(layer, PackedNetwork):
            layer.packed.assign(np.random.default_rng(1).normal(0, 0.4, layer.packed.shape))
    return critic, response


def assert_same_with_gradients(fast, naive, sources):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        values = fast(), naive()
    np.testing.assert_allclose(*values, rtol=1e-5, atol=1e-6)
    for found, wanted in zip(*(tape.gradient(value, sources) for value in values), strict=True):
        wanted = tf.convert_to_tensor(wanted)
        assert np.abs(wanted).max() > 1e-4
        np.testing.assert_allclose(tf.convert_to_tensor(found), wanted, rtol=1e-3, atol=2e-5)


def plain_network(network, row):
    """A perceptron on one row, with stock operations only."""
    shortcut, *layers = network.unpack()
    hidden = row[:, None]
    for kernel, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        hidden = tf.nn.silu(kernel @ hidden + bias)
    return (layers[-2] @ hidden + layers[-1] + shortcut @ row[:, None])[:, 0]


NAIVE_BOUNDS = {
    "kl": lambda on, off: tf.reduce_mean(on) - tf.reduce_mean(tf.exp(off)) + 1,
    "js": lambda on, off: (
        tf.reduce_mean(tf.math.log(2 * tf.sigmoid(on)))
        + tf.reduce_mean(tf.math.log(2 * (1 - tf.sigmoid(off))))
    ),
    # Lemma 2.2 with T = 2 (ratio - 1) and f*(t) = t + t^2 / 4.
    "chi2": lambda on, off: (
        tf.reduce_mean(2 * (tf.nn.softplus(on) - 1))
        - tf.reduce_mean(2 * (tf.nn.softplus(off) - 1) + (tf.nn.softplus(off) - 1) ** 2)
    ),
}


@pytest.mark.parametrize(
    ("kind", "pairs", "divergence"),
    [(kind, pairs, "kl") for kind in ("separable", "joint") for pairs in ("all", "permuted")]
    + [("separable", "normalised", "kl"), ("separable", "all", "js"), ("joint", "all", "chi2")],
)
def test_pair_bounds_equal_a_double_loop(kind, pairs, divergence):
    rng = np.random.default_rng(0)
    critic, _ = make_critic(rng.normal(size=50), critic=kind, pairs=pairs, divergence=divergence)
    y, r = (tf.constant(rng.normal(size=(ROWS, width)), tf.float32) for width in (1, 2))
    pair = critic.pair_critic

    def score(i, j):
        if kind == "joint":
            return plain_network(pair.network, tf.concat([y[j], r[i]], 0))[0]
        left, right = plain_network(pair.of_latent, r[i]), plain_network(pair.of_response, y[j])
        return tf.reduce_sum(left * right)

    def naive():
        table = [[score(i, j) for j in range(ROWS)] for i in range(ROWS)]
        matched = tf.stack([table[i][i] for i in range(ROWS)])
        if pairs == "normalised":
            return tf.reduce_mean(matched - tf.math.log(tf.reduce_mean(tf.exp(table), axis=1)))
        if pairs == "permuted":
            others = [table[i][(i + ROWS // 2) % ROWS] for i in range(ROWS)]
        else:
            others = [table[i][j] for i in range(ROWS) for j in range(ROWS) if i != j]
        return NAIVE_BOUNDS[divergence](matched, tf.stack(others))

    sources = [r, *(variable.value for variable in pair.trainable_variables)]
    assert_same_with_gradients(lambda: pair.bounds(y, r, None)[1], naive, sources)


def test_density_critic_equals_the_double_loop_of_equation_2_8():
    """With ties, the bins' shares are those of the batch, so all pairs give the exact mean."""
    y = np.array([0.0, 0, 0, 1, 1, 1, 1, 5, 5, 5, 5, 5])
    critic, response = make_critic(y)
    grid, bins = response.grids[0], response.grids[0].locate(y)
    r = tf.constant(np.random.default_rng(0).normal(size=(len(y), 2)), tf.float32)

    def naive():
        total = 0.0
        for i in range(len(y)):
            outputs = plain_network(critic.densities, r[i])[:, None]
            odds, locations, rates = formulas.mixture(xp, outputs)
            below = tf.sigmoid((np.float32(grid.edge_scores) - locations) * rates)
            cumulative = tf.reduce_sum(odds * below, axis=0) / tf.reduce_sum(odds)
            ratios = [(cumulative[b + 1] - cumulative[b]) / grid.shares[b] for b in bins]
            total += tf.math.log(ratios[i]) - tf.add_n(ratios) / len(y) + 1
        return total / len(y)

    assert_same_with_gradients(
        lambda: critic.bounds(tf.transpose(r), response.encode(y)).information,
        naive,
        [r, critic.densities.packed.value],
    )


def test_class_critics_equal_separate_networks_weighted_by_frequency():
    y = np.array(["a", "b", "b", "c", "c", "c"])
    critic, response = make_critic(y)
    heads, shares = critic.class_critics[0], np.float32([1, 2, 3]) / 6
    heads.log_shares.assign(np.log(shares)[:, None])
    r = tf.constant(np.random.default_rng(0).normal(size=(ROWS, 2)), tf.float32)

    def one_critic(k, row):
        shortcut, kernel, bias, output, output_bias = heads.unpack()
        hidden = tf.nn.silu(kernel[k::3] @ row[:, None] + bias[k::3])
        return (
            tf.reduce_sum(hidden * output[:, k])
            + output_bias[k, 0]
            + tf.tensordot(shortcut[k], row, 1)
        )

    def naive():
        scores = tf.stack([[one_critic(k, r[i]) for k in range(3)] for i in range(ROWS)])
        scores -= tf.math.log(tf.reduce_sum(shares * tf.exp(scores), axis=1, keepdims=True))
        terms = [
            tf.reduce_mean(tf.gather(scores[:, k], np.flatnonzero(y == label)))
            - tf.reduce_mean(tf.exp(scores[:, k]))
            for k, label in enumerate("abc")
        ]
        return tf.reduce_sum(shares * tf.stack(terms)) + 1

    assert_same_with_gradients(
        lambda: critic.bounds(tf.transpose(r), response.encode(y)).information,
        naive,
        [r, heads.packed.value],
    )


def test_class_critics_share_no_weight():
    heads = ClassCritics(2, 5)
    heads.initialise(np.random.default_rng(0))
    with tf.GradientTape(persistent=True) as tape:
        totals = tf.unstack(tf.reduce_sum(heads.of_columns(tf.random.normal((2, 9), seed=0)), 1))
    used = [tape.gradient(total, heads.packed.value).numpy() != 0 for total in totals]
    np.testing.assert_array_equal(np.sum(used, axis=0), 1)


@pytest.mark.parametrize("sizes", [(3, 7, 4, 2), (3, 2), (1, 1, 1), (5, 4, 4, 4, 6)])
def test_fast_perceptron_equals_stock_operations(sizes):
    rng, network = np.random.default_rng(0), Perceptron(sizes)
    network.packed.assign(rng.normal(0, 0.5, network.packed.shape))
    rows = tf.constant(rng.normal(size=(5, sizes[0])), tf.float32)
    plain = formulas.perceptron(np, network.arrays(), rows.numpy().T)
    np.testing.assert_allclose(network(rows), plain.T, atol=1e-5)
    assert_same_with_gradients(
        lambda: tf.reduce_sum(network(rows) ** 2),
        lambda: tf.add_n([tf.reduce_sum(plain_network(network, row) ** 2) for row in rows]),
        [rows, network.packed.value],
    )


def test_moment_gap_equals_its_two_parts():
    rng = np.random.default_rng(0)
    latent, wanted = np.float32(rng.normal(0.3, 2, (3, 40))), np.float32(np.eye(3) + 0.2)
    second = np.mean([np.outer(point, point) for point in latent.T], axis=0)
    naive = np.sum((second - wanted) ** 2) + 2 * np.sum(latent.mean(axis=1) ** 2)
    assert float(objective.moment_gap(latent, wanted)) == pytest.approx(naive, rel=1e-5)


def test_bounds_reach_the_known_divergences_at_the_true_ratio():
    rng, shift = np.random.default_rng(0), 0.8
    on, off = (
        np.float32(shift * (rng.normal(size=400_000) + mean) - shift**2 / 2) for mean in (shift, 0)
    )
    assert float(objective.variational_bound(on, off, divergence="kl")) == pytest.approx(
        0.32, abs=0.01
    )
    logistic = objective.push_forward_bounds(on, off)[0]
    assert float(logistic) == pytest.approx(float(NAIVE_BOUNDS["js"](on, off)), abs=1e-4)
    shifted = objective.push_forward_bounds(on + 3, off + 3)[1]
    assert float(shifted) == pytest.approx(0.32, abs=0.01)
    as_ratio = (np.log(np.expm1(np.exp(part))) for part in (on, off))
    chi_squared = objective.variational_bound(*as_ratio, divergence="chi2")
    assert float(chi_squared) == pytest.approx(np.expm1(shift**2), abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_bin_probability_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    odds, rates = rng.lognormal(size=(2, 4, 50)).astype(np.float32)
    locations = rng.normal(size=(4, 50)).astype(np.float32)
    lower = rng.normal(size=(1, 50)).astype(np.float32)
    upper = lower + np.float32(rng.uniform(0.01, 2))
    curves = stats.logistic(np.float64(locations), 1 / rates)
    wanted = (odds * (curves.cdf(upper) - curves.cdf(lower))).sum(0) / odds.sum(0)
    found = objective.bin_log_probability(odds, locations, rates, lower, upper)
    np.testing.assert_allclose(found, np.log(wanted), atol=1e-4)


def test_extreme_inputs_give_finite_values_and_gradients():
    scores, origin = tf.constant([[200.0, -200.0]]), tf.zeros((3, 2))
    with tf.GradientTape() as tape:
        tape.watch([scores, origin])
        ones = tf.ones((1, 2))
        total = (
            objective.variational_bound(scores[0], scores, divergence="kl")
            + tf.reduce_sum(objective.bin_log_probability(ones, scores, 500 * ones, -ones, ones))
            + tf.reduce_sum(onto_sphere(xp, origin))
            + objective.selection_penalty(origin[0] ** 2, tf.ones(2))
        )
    assert all(np.isfinite(part).all() for part in (total, *tape.gradient(total, [scores, origin])))
