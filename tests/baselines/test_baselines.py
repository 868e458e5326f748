import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.utils.estimator_checks import check_estimator

from keras_msrl.baselines import GSAVE, GSIR, SAVE, SIR
from keras_msrl.baselines.kernel import GCV_RIDGES, HOLDOUT_RIDGES_X
from keras_msrl.baselines.sliced import SLICE_COUNTS, slice_rows
from keras_msrl.datasets import make_simulation
from keras_msrl.metrics import average_prediction_error, rv_coefficient

METHODS = [SIR, SAVE, GSIR, GSAVE]


def read(path):
    table = pd.read_csv(path).to_numpy()
    return table[:, :-1], table[:, -1]


def test_sir_matches_the_eigenvalues_of_sliced(data_folder):
    x, y = read(data_folder / "athletes.csv")
    assert list(map(len, slice_rows(y, 11))) == [18, 18, 18, 18, 18, 19, 18, 19, 23, 18, 15]
    published = [0.957661631, 0.245041613, 0.107075941, 0.090413047]
    assert SIR(4, n_slices=11).fit(x, y).eigenvalues_ == pytest.approx(published, abs=1e-8)


def test_save_matches_the_eigenvalues_of_sliced(data_folder):
    published = [0.87239404, 0.42288351, 0.12792117, 0.03771284]
    fitted = SAVE(4).fit(*read(data_folder / "banknote.csv"))
    assert fitted.eigenvalues_ == pytest.approx(published, abs=1e-8)


@pytest.mark.parametrize(
    ("method", "published"),
    [(SIR, [0.9380, 0.2046, 0.0929, 0.06665]), (SAVE, [0.9175, 0.4866, 0.4328, 0.3691])],
)
def test_eigenvalues_match_dr_on_its_slices(data_folder, method, published):
    x, y = read(data_folder / "athletes.csv")
    slices = np.repeat(np.arange(8), [26, 26, 25, 25, 25, 27, 30, 18])
    fitted = method(4, response="categorical").fit(x[np.argsort(y)], slices)
    assert fitted.eigenvalues_ == pytest.approx(published, abs=6e-5)


@pytest.mark.parametrize("seed", range(20))
def test_slices_partition_the_rows_in_order_and_keep_ties_together(seed):
    rng = np.random.default_rng(seed)
    y = np.append(np.round(rng.exponential(size=rng.integers(5, 200)) ** 3, seed % 3), -1)
    slices = slice_rows(y, rng.integers(2, 12))
    assert len(slices) >= 2
    assert sorted(np.concatenate(slices)) == list(range(len(y)))
    assert all(y[slices[k]].max() < y[slices[k + 1]].min() for k in range(len(slices) - 1))


def test_a_response_that_is_nearly_always_zero_still_has_two_slices():
    assert list(map(len, slice_rows(np.r_[np.zeros(200), 1:9], 5))) == [200, 8]


@pytest.mark.parametrize("method", [SIR, SAVE])
def test_linear_methods_ignore_affine_maps_and_redundant_columns(method):
    x, y = make_simulation("III", "ii", n=400, p=4)
    mixed = x @ np.random.default_rng(0).normal(size=(4, 4)) * [1e-6, 1, 1e3, 1e6] + 5
    mixed = np.column_stack([mixed, np.full(400, 0.1), mixed[:, 1]])
    assert_same_up_to_sign(method(2).fit_transform(mixed, y), method(2).fit_transform(x, y))


def test_slice_count_has_the_best_validation_rv():
    x, y = make_simulation("IV", "ii", n=600)
    train, held_out = (x[:400], y[:400]), (x[400:], y[400:])

    def score(count):
        return rv_coefficient(SAVE(n_slices=count).fit(*train).transform(x[400:]), y[400:])

    assert SAVE().fit(*train, validation_data=held_out).n_slices_ == max(SLICE_COUNTS, key=score)


def gram(a, b):
    return np.exp(-cdist(a, b, "sqeuclidean") / (2 * pdist(a).mean() ** 2))


def ridged_power(matrix, ridge, power):
    if ridge == 0:
        return np.linalg.pinv(matrix, 1e-10, hermitian=True)
    values, vectors = np.linalg.eigh(matrix)
    return vectors * (values + ridge * values[-1]) ** power @ vectors.T


def naive_gsir(k_x, k_y, ridge_x, ridge_y):
    c = np.eye(len(k_x)) - 1 / len(k_x)
    g_x, g_y = c @ k_x @ c, c @ k_y @ c
    inverse = ridged_power(g_x, ridge_x, -1)
    s, t = inverse @ g_x, g_y @ ridged_power(g_y, ridge_y, -1)
    return s @ t @ s.T, inverse @ c


def naive_gsave(k_x, k_y, ridge_x, ridge_y):
    n = len(k_x)
    c = np.eye(n) - 1 / n
    l_x, l_y = (np.vstack([np.ones(n), k]) for k in (k_x, k_y))
    p = l_y.T @ ridged_power(l_y @ l_y.T, ridge_y, -1) @ l_y
    lam = np.diag(p.sum(axis=1)) - p @ p
    a1 = np.diag((p * p).sum(axis=1)) - p @ p / n
    a2 = (p * p) @ p - p @ np.diag(p.mean(axis=1)) @ p
    a3 = p @ np.diag(np.diag(p @ c @ p)) @ p
    m = c / n - 2 / n * c @ lam @ c + c @ (a1 - a2 - a2.T + a3) @ c
    w = ridged_power(l_x @ c @ l_x.T, ridge_x, -0.5)
    b = w @ l_x @ c
    return b @ m @ b.T, w[:, 1:]  # Centring removes the constant's column.


def assert_same_up_to_sign(actual, expected):
    signs = np.sign(np.sum(actual * expected, axis=0))
    np.testing.assert_allclose(actual * signs, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["one column", "two columns", "classes"])
@pytest.mark.parametrize(("method", "naive"), [(GSIR, naive_gsir), (GSAVE, naive_gsave)])
def test_kernel_methods_equal_their_dense_definitions(method, naive, kind, seed, monkeypatch):
    monkeypatch.setattr("keras_msrl.baselines.kernel._BLOCK_ROWS", 16)
    x, y = make_simulation("IV", "ii", n=130, p=3, seed=seed)
    x, new_x, y = x[:90], x[90:], y[:90, None]
    if kind == "two columns":
        y = np.column_stack([y, x[:, 2]])
    k_x, k_y, ridge_y = gram(x, x), gram(y, y), 1e-3
    if kind == "classes":
        y = np.digitize(y[:, 0], [0, 0.5, 1.5]).astype(str)
        k_y, ridge_y = (y[:, None] == y).astype(float), 0
    candidate, transform = naive(k_x, k_y, 1e-4, ridge_y)
    values, vectors = np.linalg.eigh(candidate)
    expected = (gram(x, new_x).T - k_x.mean(axis=0)) @ transform.T @ vectors[:, :-3:-1]

    fitted = method(2, ridge_x=1e-4, ridge_y=1e-3).fit(x, y)
    np.testing.assert_allclose(fitted.eigenvalues_, values[:-3:-1], rtol=1e-7)
    assert_same_up_to_sign(fitted.transform(new_x), expected)


def test_ridges_minimise_generalised_cross_validation_on_the_validation_rows():
    x, y = make_simulation("II", "ii", n=160, p=3)
    k_x, k_y = gram(x[80:], x[80:]), gram(y[80:, None], y[80:, None])

    def best(source, target):
        def error(ridge):
            h = source @ ridged_power(source, ridge, -1)
            return np.sum((target - h @ target) ** 2) / (1 - np.trace(h) / len(h)) ** 2

        return min(GCV_RIDGES, key=error)

    fitted = GSIR().fit(x[:80], y[:80], validation_data=(x[80:], y[80:]))
    assert (fitted.ridge_x_, fitted.ridge_y_) == (best(k_x, k_y), best(k_y, k_x))


def test_holdout_tuning_picks_the_best_read_out_and_respects_a_given_ridge():
    x, y = make_simulation("II", "i", n=300, p=3)

    def error(ridge):
        r = GSAVE(ridge_x=ridge, ridge_y=0.2).fit(x[:200], y[:200]).transform(x[200:])
        return average_prediction_error(r, y[200:], r, y[200:])

    fitted = GSAVE(ridge_y=0.2).fit(x[:200], y[:200], validation_data=(x[200:], y[200:]))
    assert (fitted.ridge_x_, fitted.ridge_y_) == (min(HOLDOUT_RIDGES_X, key=error), 0.2)


@pytest.mark.parametrize(
    ("method", "model", "limit"),
    [(SIR, "I", 0.28), (SAVE, "I", 0.28), (GSIR, "II", 0.35), (GSAVE, "II", 0.4)],
)
def test_error_is_near_the_noise_floor(method, model, limit):
    x, y = make_simulation(model, "i", n=1000, p=4)
    r = method().fit(x[:500], y[:500]).transform(x)
    assert average_prediction_error(r[:500], y[:500], r[500:], y[500:]) < limit


def test_gsir_components_that_the_classes_cannot_determine_are_zero():
    x, y = make_simulation(n=60)
    assert list(GSIR(3).fit_transform(x, y > 0).std(axis=0) > 0) == [True, False, False]


@pytest.mark.parametrize("method", [GSIR, GSAVE])
def test_kernel_methods_stay_within_the_memory_they_are_allowed(method, monkeypatch):
    with pytest.raises(ValueError, match=r"240\.0 GB for 100,000 rows. Pass at most 12,909"):
        method().fit(*make_simulation(n=100_000, p=2))
    monkeypatch.setattr("keras_msrl.baselines.kernel._BLOCK_ROWS", 100)
    tracemalloc.start()
    method(ridge_x=1e-3, ridge_y=1e-3, max_memory_gb=0.024).fit(*make_simulation(n=999))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.024e9


@pytest.mark.parametrize(
    ("estimator", "change", "message"),
    [
        (SIR(0), None, "`n_components` must be an integer"),
        (SIR(11), None, "only 10 linearly independent"),
        (SIR(n_slices=1), None, "`n_slices` must be an integer of at least 2"),
        (SIR(response="class"), None, "`response` must be"),
        (SAVE(), lambda x, y: (x, x[:, :2]), "one response column"),
        (SAVE(), lambda x, y: (x, 0 * y), "`y` is constant"),
        (GSIR(), lambda x, y: (0 * x, y), "`X` is constant"),
        (GSIR(ridge_x=0), None, "`ridge_x` must be a positive"),
        (GSIR(tuning="cv"), None, "`tuning` must be"),
        (GSAVE(30), None, "rows are left for tuning"),
        (GSAVE(40), None, "below the number of rows"),
    ],
)
def test_bad_input_is_named(estimator, change, message):
    data = make_simulation(n=40)
    with pytest.raises(ValueError, match=message):
        estimator.fit(*(change(*data) if change else data))


@pytest.mark.parametrize("method", METHODS)
def test_scikit_learn_contract(method):
    check_estimator(method(ridge_x=1e-3) if method is GSAVE else method(), on_skip=None)


def test_import_loads_neither_tensorflow_nor_dcor():
    heavy = "{'tensorflow', 'keras', 'dcor'} & set(sys.modules)"
    code = f"import sys, keras_msrl.baselines; assert not {heavy}"
    subprocess.run([sys.executable, "-c", code], check=True)
