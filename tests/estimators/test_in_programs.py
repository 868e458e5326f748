"""Estimators among callbacks, threads, processes and pickles."""

import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_msrl import MSRLRegressor, NothingFoundWarning, callbacks, tsp
from tests.support.networks import shops

TABLE, Y = shops(300)
pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")
FORKING = """
import multiprocessing, sys
import numpy as np
import keras, keras_msrl

def fit(_):
    try:
        x = np.random.default_rng(0).normal(size=(50, 2))
        return keras_msrl.MSRLRegressor(max_steps=1).fit(x, x[:, 0]).n_components_
    except RuntimeError as error:
        return str(error)

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(fit, [0]).get(120))
    keras.ops.sum(keras.ops.ones(2))
"""


def estimator(**options):
    return MSRLRegressor(**{"max_steps": 100, "random_state": 0} | options)


def test_callbacks_see_raw_rows_and_max_steps_is_exact():
    steps, new = [], shops(400, seed=1)
    counter = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: steps.append(int(counter.model.optimizer.iterations))
    )
    fitted = estimator().fit(TABLE, Y, callbacks=[callbacks.TSPInformation(*new), counter])
    assert steps == [32, 64, 96, 100]
    final = tsp.mutual_information(fitted.transform(new[0]), new[1])
    assert final > 0.5 and fitted.history_["val_tsp_information"][-1] == pytest.approx(
        final, abs=0.02
    )


@pytest.mark.parametrize("crash_after", [1, 3])
def test_resume(tmp_path, crash_after):
    def crash(epoch, logs):
        if epoch == crash_after:
            raise KeyboardInterrupt

    resume = callbacks.Resume(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        estimator().fit(
            TABLE, Y, callbacks=[resume, keras.callbacks.LambdaCallback(on_epoch_end=crash)]
        )
    resumed = estimator().fit(TABLE, Y, callbacks=[resume])
    assert len(resumed.history_["loss"]) == max(3 - crash_after, 1)
    np.testing.assert_array_equal(resumed.predict(TABLE), estimator().fit(TABLE, Y).predict(TABLE))


def test_neither_the_order_of_rows_nor_the_way_of_stating_weights_matters():
    counts = np.arange(300) % 3
    order = np.random.default_rng(0).permutation(np.arange(300).repeat(counts))
    weighted = estimator().fit(TABLE, Y, sample_weight=counts)
    repeated = estimator().fit(TABLE.iloc[order], Y[order])
    np.testing.assert_array_equal(weighted.predict(TABLE), repeated.predict(TABLE))


def test_one_with_a_strategy_can_be_pickled():
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    fitted = estimator(max_steps=2, strategy=strategy).fit(TABLE, Y)
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict(TABLE), fitted.predict(TABLE))
    assert (fitted.strategy, copy.strategy) == (strategy, None)


def test_fits_in_threads_all_warn_and_leave_the_filters_alone():
    noise = np.random.default_rng(0).normal(size=(4, 300))
    estimator().fit(TABLE, Y)  # Imports add filters of their own.
    with warnings.catch_warnings(record=True, action="always") as seen:
        filters = list(warnings.filters)
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(lambda y: estimator().fit(TABLE, y).found_information_, noise))
        assert warnings.filters == filters
    assert sum(each.category is NothingFoundWarning for each in seen) == found.count(False) > 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_forked_child_is_refused_only_if_it_would_hang(backend):
    environment = os.environ | {"KERAS_BACKEND": backend}
    printed = subprocess.check_output([sys.executable, "-c", FORKING], env=environment, text=True)
    before, after = printed.splitlines()
    assert before == "2" and "forked" in after
