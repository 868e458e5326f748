import os
import subprocess
import sys

import pytest

from keras_msrl._utils.native_log import without_chatter

CHATTER = b"I0000 00:00:1799104591.9 16359 device_compiler.h:208] Compiled cluster using XLA!\n"
WARNING = b"W0000 00:00:1799104591.9 16359 bfc_allocator.cc:501] Allocator ran out of memory\n"
SCRIPT = """
import os, sys
import keras_msrl
x, y = keras_msrl.datasets.make_simulation(n=60)
fitted = keras_msrl.MSRLRegressor(max_steps=600, verbose=False).fit(x, x[:, 0])
for format in ("onnx", "tf_saved_model", "litert"):
    fitted.export(os.path.join(sys.argv[1], format), format, outputs=["prediction"])
"""


def test_all_but_chatter_is_passed_on_even_after_an_error(capfdbinary, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    with pytest.raises(KeyError), without_chatter, without_chatter:
        os.write(2, b"mine\n" + CHATTER + WARNING)
        raise KeyError
    os.write(2, CHATTER)
    assert capfdbinary.readouterr().err == b"mine\n" + WARNING + CHATTER


def test_level_zero_shows_everything(capfdbinary, monkeypatch):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "0")
    with without_chatter:
        os.write(2, CHATTER)
    assert capfdbinary.readouterr().err == CHATTER


def test_fitting_and_exporting_log_nothing_but_tensorflows_search_for_a_gpu(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    errors = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    lines = [line for line in errors.splitlines() if line and "Source Location" not in line]
    assert [line for line in lines if "cuda" not in line.lower() and "GPU" not in line] == []
