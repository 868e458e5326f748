"""Each file is run by a process that cannot import the package, and compared with its model."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest

from tests.support.exports import (
    BATCH_SIZES,
    FORMATS,
    LOCAL_PATHS,
    assert_close,
    contents,
    raw_input,
    read_metadata,
)

SERVER = """
import json, sys
sys.modules["keras_msrl"] = None
import numpy as np, onnxruntime, tensorflow as tf

for line in sys.stdin:
    path, inputs, outputs, sizes = json.loads(line)
    feed = {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in np.load(inputs).items()}
    if path.endswith(".onnx"):
        session = onnxruntime.InferenceSession(path)
        run = lambda f: dict(zip([o.name for o in session.get_outputs()], session.run(None, f)))
    else:
        loaded = tf.saved_model.load(path)
        run = lambda f: loaded.signatures["serving_default"](**{k: tf.constant(f[k]) for k in f})
    for size in sizes:
        np.savez(f"{outputs}{size}", **run({k: v[:size] for k, v in feed.items()}))
    print("done", flush=True)
"""


@pytest.fixture(scope="package")
def server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as process:
        yield process


@pytest.fixture
def check(server, tmp_path):
    """Export both formats and compare their outputs. Return the metadata, the same in both."""

    def check(model, feed, expected, **options):
        paths = {format: tmp_path / name for format, name in FORMATS.items()}
        for format, path in paths.items():
            model.export(path, format=format, **options)
        onnx.checker.check_model(paths["onnx"], full_check=True)
        metadata = read_metadata(tmp_path)
        if isinstance(feed, pd.DataFrame):
            feed = {c["input"]: raw_input(feed[c["column"]]) for c in metadata["columns"]}
        np.savez(tmp_path / "in.npz", **feed)
        for path in paths.values():
            request = [str(path), str(tmp_path / "in.npz"), str(tmp_path / "out"), BATCH_SIZES]
            print(json.dumps(request), file=server.stdin, flush=True)
            assert server.stdout.readline() == "done\n"
            for size in BATCH_SIZES:
                with np.load(tmp_path / f"out{size}.npz") as found:
                    assert set(found) == set(expected)
                    for name, wanted in expected.items():
                        assert_close(found[name], wanted[:size], np.abs(wanted).max())
            for content in contents(path).values():
                assert not [text for text in LOCAL_PATHS if text.encode() in content]
        return metadata

    return check
