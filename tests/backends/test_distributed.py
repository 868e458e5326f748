"""Replicas, worker processes and the JAX back end against one TensorFlow device."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from keras_msrl import MSRL, MSRLRegressor
from keras_msrl.datasets import make_simulation

SCRIPT = Path(__file__).with_name("distributed_run.py")
X, Y = make_simulation("IV", "ii", n=130, p=3)
SHARED_CASES = ["continuous", "mixed", "categorical_in_pairs", "named_weighted_and_regularised"]
SHARDED_CASES = ["sharded", "sharded_by_function"]


def run(mode, cases, out, returncode=0):
    environments = [{"KERAS_BACKEND": "jax" if mode == "jax" else "tensorflow"}]
    if mode == "workers":
        with ExitStack() as stack:
            servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "ab"]
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]}
        configs = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in (0, 1)]
        environments = [{"TF_CONFIG": json.dumps(config)} for config in configs]
    command = [sys.executable, SCRIPT, mode, ",".join(cases), out]
    with open(out / "errors.txt", "a") as errors:
        processes = [
            subprocess.Popen(command, env=os.environ | each, stderr=errors) for each in environments
        ]
    try:
        codes = [process.wait(300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    is_as_planned = returncode in codes if returncode else not any(codes)
    assert is_as_planned, (out / "errors.txt").read_text()
    return out


def result(folder, case, worker=0):
    return np.load(folder / f"{case}-{worker}.npz")


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    out = tmp_path_factory.mktemp("single")
    run("single", [*SHARED_CASES, "estimator", "resumable", "killed"], out, -signal.SIGKILL)
    return run("single", ["resumed"], out)


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    cases = ["estimator", "unseeded_stream", "sharded_by_function", *SHARED_CASES]
    return run("replicas", cases, tmp_path_factory.mktemp("replicas"))


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    out = tmp_path_factory.mktemp("workers")
    cases = [
        *SHARED_CASES,
        *SHARDED_CASES,
        "unseeded_stream",
        "different_rows",
        "resumable",
        "killed",
    ]
    run("workers", cases, out, -signal.SIGKILL)
    return run("workers", ["resumed"], out)


@pytest.fixture(scope="module")
def jax(tmp_path_factory):
    return run(
        "jax",
        ["mixed", *sorted({*SHARED_CASES} - {"mixed"}), "resumable"],
        tmp_path_factory.mktemp("jax"),
    )


@pytest.mark.parametrize("case", SHARED_CASES)
@pytest.mark.parametrize("mode", ["replicas", "workers", "jax"])
def test_the_update_is_that_of_one_device(single, mode, case, request):
    found, wanted = result(request.getfixturevalue(mode), case), result(single, case)
    np.testing.assert_allclose(found["weights"], wanted["weights"], atol=1e-5)
    np.testing.assert_allclose(found["logs"], wanted["logs"], rtol=1e-4, atol=1e-4)


def test_a_replica_with_no_rows_changes_nothing(single, tmp_path):
    case = "categorical_in_pairs"
    found = result(run("three_replicas", [case], tmp_path), case)
    np.testing.assert_allclose(found["weights"], result(single, case)["weights"], atol=1e-5)


@pytest.mark.parametrize("case", [*SHARED_CASES, *SHARDED_CASES, "unseeded_stream"])
def test_workers_end_identical(workers, case):
    for name in ("weights", "r"):
        np.testing.assert_array_equal(
            result(workers, case, 0)[name], result(workers, case, 1)[name]
        )


@pytest.mark.parametrize("case", SHARDED_CASES)
def test_workers_with_a_shard_each_learn_from_every_row_once(workers, case):
    seen = result(workers, f"{case}_data", 0)
    assert (seen["rows"], seen["steps"]) == (130, 5)  # In batches of twice 16.
    shares = np.bincount(np.digitize(Y, [0.3, 1.5])) / 130
    np.testing.assert_allclose(seen["shares"], shares, atol=1e-6)
    np.testing.assert_array_equal(*(result(workers, own)["weights"] for own in SHARDED_CASES))


def test_one_machine_takes_a_distributed_dataset(replicas):
    seen = result(replicas, "sharded_by_function_data")
    assert (seen["rows"], seen["steps"]) == (93, 3)


def test_workers_with_different_rows_are_told(workers):
    assert "different rows" in str(result(workers, "different_rows", 1)["message"])


def test_an_estimator_takes_a_strategy(single, replicas):
    np.testing.assert_allclose(
        result(replicas, "estimator")["r"], result(single, "estimator")["r"], atol=1e-3
    )


def test_a_strategy_for_one_device_gives_that_devices_result(single):
    strategy = tf.distribute.OneDeviceStrategy("CPU:0")
    fitted = MSRLRegressor(strategy=strategy, max_steps=8, random_state=0).fit(X, Y)
    np.testing.assert_allclose(fitted.transform(X), result(single, "estimator")["r"], atol=1e-3)


def test_another_strategy_is_refused_by_name():
    strategy = tf.distribute.experimental.CentralStorageStrategy()
    with pytest.raises(ValueError, match="cannot train under CentralStorageStrategy"):
        MSRLRegressor(strategy=strategy).fit(X, Y)
    with strategy.scope(), pytest.raises(ValueError, match="cannot train under"):
        MSRL().compile()


def test_workers_log_no_warning(workers):
    assert "WARNING:tensorflow" not in (workers / "errors.txt").read_text()


@pytest.mark.parametrize("mode", ["single", "workers"])
def test_a_killed_run_resumes_to_the_same_weights(mode, request):
    folder = request.getfixturevalue(mode)
    assert list(result(folder, "resumed")["epochs"]) == [2, 3, 4]
    for name in ("weights", "r"):
        np.testing.assert_array_equal(
            result(folder, "resumed")[name], result(folder, "resumable")[name]
        )


@pytest.mark.parametrize("mode", ["replicas", "workers", "jax"])
def test_the_saved_model_loads_on_one_device_and_exports(mode, request, tmp_path):
    folder = request.getfixturevalue(mode)
    model, wanted = (
        keras.saving.load_model(folder / f"{mode}-0.keras"),
        result(folder, "continuous"),
    )
    assert isinstance(model, MSRL)
    path = folder / f"{mode}-0.onnx"
    if mode == "jax":
        assert not result(folder, "mixed")["has_tensorflow"]  # Keras imports it to save or to seed.
        model.export(path, format="onnx")
    np.testing.assert_allclose(model.predict(X), wanted["r"], atol=1e-5)
    (exported,) = onnxruntime.InferenceSession(path).run(None, {"x": X})
    np.testing.assert_allclose(exported, wanted["r"], atol=1e-5)
