"""The programs in export/, run as a user runs them, against the estimator that wrote the file."""

import json
import os
import queue
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from keras_msrl import MSRLClassifier, MSRLRegressor
from tests.support.browser import chromium_command
from tests.support.networks import image_and_dose, with_images
from tests.support.small_models import small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")

KIT = Path(__file__).parents[2] / "export"
needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (KIT / "node_modules").is_dir()),
    reason="needs node, and `npm install --prefix export`",
)
PYTHON = (sys.executable, "serve_onnx.py", ".onnx")
NODE = pytest.param(("node", "serve_onnx.mjs", ".onnx"), marks=needs_node)
TENSORFLOW = (sys.executable, "serve_saved_model.py", "")
LITERT = (sys.executable, "serve_litert.py", ".tflite")
ROW = {"größe": 1.0, "class": "東京", "is new": True, "when": "2024-03-01"}


def name_of(program):
    return program[1]


def serve(program, model, rows):
    runner, script, suffix = program
    # A file of this name hides the package, and a zone shows a date that is read as local.
    (model.parent / "keras_msrl.py").write_text("raise ImportError")
    return subprocess.run(
        [runner, KIT / script, f"{model}{suffix}"],
        input="".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows),
        env=os.environ | {"PYTHONPATH": str(model.parent), "TZ": "America/Lima"},
        capture_output=True,
        encoding="utf-8",
    )


def assert_serves(program, model, rows, expected, tolerance=1e-5):
    done = serve(program, model, rows)
    assert done.returncode == 0, done.stderr
    return assert_results(done.stdout, expected, tolerance)


def assert_results(text, expected, tolerance):
    results = [json.loads(line) for line in text.splitlines()]
    for name, wanted in expected.items():
        found, scale = np.array([result[name] for result in results]), np.abs(wanted).max()
        np.testing.assert_allclose(found, wanted, 0, tolerance * scale, strict=True)
    return results


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    rng, rows = np.random.default_rng(0), 600
    table = pd.DataFrame(
        {
            "größe": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "class": rng.choice(np.array(["東京", "Zürich", None]), rows),
            "is new": rng.random(rows) < 0.5,
            "when": pd.to_datetime(1.7e9 + rng.integers(0, 10**7, rows), unit="s"),
        }
    )
    y = np.where(table["größe"] > 0, "groß", "small")
    estimator = MSRLClassifier(max_steps=40, random_state=0).fit(table, y)
    path = tmp_path_factory.mktemp("classifier") / "model"
    estimator.export(f"{path}.onnx")
    estimator.export(path, format="tf_saved_model")
    return estimator, table, path


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    x = np.random.default_rng(0).normal(size=(600, 10))
    estimator = MSRLRegressor(max_steps=40, random_state=0).fit(x, x[:, :2] ** 2)
    path = tmp_path_factory.mktemp("regressor") / "model"
    estimator.export(f"{path}.onnx")
    return estimator, x, path


@pytest.mark.parametrize("program", [PYTHON, NODE, TENSORFLOW], ids=name_of)
def test_serves_raw_rows(classifier, program):
    estimator, table, path = classifier
    table = table.replace({"class": {"Zürich": "unseen"}}).assign(extra=1)
    rows = json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
    rows[0]["when"] = table["when"][0].timestamp()
    rows[1]["when"] = table["when"][1].tz_localize("UTC").isoformat()
    expected = {
        "representation": estimator.transform(table),
        "probabilities": estimator.predict_proba(table),
    }
    results = assert_serves(program, path, rows, expected)
    assert [result["class"] for result in results] == list(estimator.predict(table))


@pytest.fixture(scope="module")
def single(classifier):
    """The path of the classifier's float32 files, some rows, and what they should give."""
    estimator, table, path = classifier
    path = path.with_name("single")
    estimator.export(f"{path}.onnx", dtype="float32")
    estimator.export(f"{path}.tflite", format="litert")
    table = table.replace({"class": {"Zürich": "unseen", "東京": " 東京"}})
    rows = json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
    return path, rows, {"probabilities": estimator.predict_proba(table)}


@pytest.mark.parametrize("program", [PYTHON, NODE, LITERT], ids=name_of)
def test_serves_float32(single, program):
    assert_serves(program, *single, tolerance=1e-3)


VISITOR = """<meta charset="utf-8"><iframe src="browser.html" onload="visit(this)"></iframe><script>
async function visit(frame) {
  const form = frame.contentDocument.forms[0], chosen = new DataTransfer();
  chosen.items.add(new File([await (await fetch("model.onnx")).blob()], "model.onnx"));
  form.elements.model.files = chosen.files;
  for (const rows of [await (await fetch("rows.jsonl")).text(), '{"<b>": 1}']) {
    form.elements.rows.value = rows;
    form.elements.results.value = "";
    form.requestSubmit();
    while (!form.elements.results.value) await new Promise((wake) => setTimeout(wake, 50));
    await fetch("results", { method: "POST", body: form.elements.results.value });
  }
}</script>"""


@needs_node
def test_the_page_predicts_in_a_real_browser(single, tmp_path):
    path, rows, expected = single
    site, answers = tmp_path / "site", queue.Queue()
    site.mkdir()
    for file in KIT.iterdir():
        (site / file.name).symlink_to(file)
    (site / "model.onnx").symlink_to(f"{path}.onnx")
    (site / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (site / "visitor.html").write_text(VISITOR)

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            answers.put(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    command = chromium_command(tmp_path / "profile")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = subprocess.Popen(
            [*command, f"http://127.0.0.1:{server.server_port}/visitor.html"]
        )
        try:
            assert_results(answers.get(timeout=120), expected, 1e-3)
            assert 'Column "größe" is missing' in answers.get(timeout=30)
        finally:
            browser.terminate()
            browser.wait()
            server.shutdown()


@pytest.fixture(scope="module")
def zoned(tmp_path_factory):
    when = pd.date_range("2024-01-01", periods=200, freq="5h", tz="Asia/Tokyo")
    table = pd.DataFrame({"when": when, "note": np.nan})
    estimator = MSRLRegressor(max_steps=40, random_state=0).fit(table, when.hour)
    path = tmp_path_factory.mktemp("zoned") / "model"
    estimator.export(f"{path}.onnx", outputs=["prediction"])
    return estimator, table[:5], path


@pytest.mark.parametrize("program", [PYTHON, NODE], ids=name_of)
def test_serves_dates_with_a_zone_and_ignores_a_column_that_was_empty(zoned, program):
    estimator, table, path = zoned
    rows = [{"when": own.tz_convert("-03:30").isoformat(), "note": "late"} for own in table["when"]]
    assert_serves(program, path, rows, {"prediction": estimator.predict(table)})
    assert "with a time zone" in serve(program, path, [{"when": "2024-01-01", "note": 1}]).stderr


@pytest.mark.parametrize("program", [PYTHON, NODE], ids=name_of)
def test_serves_an_array_model(regressor, program):
    estimator, x, path = regressor
    x, rows = x[:3].copy(), x[:3].tolist()
    x[0, 0], rows[0][0] = np.nan, None
    rows[1] = {f"x{index}": value for index, value in enumerate(rows[1])}
    expected = {"prediction": estimator.predict(x), "quantiles": estimator.predict_quantiles(x)}
    assert_serves(program, path, rows, expected)
    assert "must have shape [10]" in serve(program, path, [[1, 2]]).stderr


@pytest.mark.parametrize("program", [PYTHON, NODE], ids=name_of)
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"größe": 1.0}, 'Column "class" is missing'),
        (ROW | {"größe": "1,5"}, '(number) cannot take "1,5"'),
        (ROW | {"class": 3}, 'Column "class" (category) cannot take 3'),
        (ROW | {"is new": 2}, 'Column "is new" (boolean) cannot take 2'),
        (ROW | {"when": "1/3/2024"}, '"when" (date without a time zone) cannot take "1/3/2024"'),
        (ROW | {"when": "2024-03-01T10:00:00+09:00"}, "(date without a time zone) cannot take"),
    ],
)
def test_names_a_bad_column(classifier, program, row, message):
    done = serve(program, classifier[2], [ROW, row])
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    x, y = with_images(64)
    y = pd.DataFrame({"size": y, "is big": y > 1, "tint": np.where(x["dose"] > 1025, "a", "b")})
    model = small(representer=image_and_dose(), run_eagerly=True)
    model.fit(x, y, epochs=1, verbose=0)
    path = tmp_path_factory.mktemp("named") / "model"
    model.export(f"{path}.onnx", "onnx", outputs=["prediction", "probabilities"])
    return model, x, path


@pytest.mark.parametrize("program", [PYTHON, NODE], ids=name_of)
def test_serves_named_inputs_and_several_class_columns(named, program):
    model, x, path = named
    rows = [{name: values[at].tolist() for name, values in x.items()} for at in range(64)]
    law = model.conditional(x)
    expected = {"prediction": law.mean(), "probabilities_tint": law.probabilities()[1]}
    results = assert_serves(program, path, rows, expected)
    likeliest = law.classes[1][law.probabilities()[1].argmax(axis=1)]
    assert [result["class_tint"] for result in results] == list(likeliest)
    message = serve(program, path, [rows[0] | {"image": [1, 2]}]).stderr
    assert '"image" must have shape [6, 6, 1]' in message
