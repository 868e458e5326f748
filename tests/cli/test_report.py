import base64
import copy
import dataclasses
import html
import json
import re
import subprocess
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import confusion_matrix, roc_auc_score

from keras_msrl import MSRLClassifier, MSRLRegressor
from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.report import baselines, quality
from keras_msrl.cli.report.findings import Source, assess, report_quality
from keras_msrl.cli.report.forecasts import Estimates
from keras_msrl.cli.report.page import render_page
from keras_msrl.cli.report.snippet import onnx_snippet
from keras_msrl.cli.report.trial import Trial
from keras_msrl.estimators.dimension import DimensionSelection
from tests.support.browser import chromium_command

COLUMN = "</code><script>document.title = 'ran'</script>\n$\\x$"
TARGET = '"><i>種類 $1 & $2'
LABELS = ["<b>low</b>", 'it\'s "high" \\']


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("report")
    x = pd.DataFrame({COLUMN: rng.normal(size=400), "kind": rng.choice(LABELS, 400)})
    y = pd.DataFrame({TARGET: np.array(LABELS)[(x[COLUMN] > 0).astype(int)]})
    training, test = Labelled(x[:300], y[:300]), Labelled(x[300:], y[300:])
    estimator = MSRLClassifier(max_steps=100, random_state=0)
    rows = estimator.learn(training.x, training.y, None, None, None, None)
    trial = Trial.of(estimator.predictor_, rows, test)
    estimator.export(folder / "model.onnx")
    findings = assess(estimator, Source("<u>.csv", None, 0, {}), 300, trial)
    snippet = onnx_snippet(folder / "model.onnx", estimator.predictor_.schema.encodings[0])
    page = render_page(findings, estimator, trial, snippet)
    return SimpleNamespace(**locals())


def pictures(page):
    found = re.findall(r'<img alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', page)
    return {html.unescape(alt): ElementTree.fromstring(base64.b64decode(d)) for alt, d in found}


def test_user_text_stays_text(run):
    assert not re.search("<(script|i|b|u)>", run.page)
    assert html.escape(COLUMN) in run.page and html.escape(TARGET) in run.page
    drawn = set(pictures(run.page)[f"R coloured by {TARGET}"].itertext())
    assert {TARGET, *LABELS} <= drawn


def test_the_page_needs_no_other_file(run):
    assert len(re.findall(r"\b(?:src|href)=", run.page)) == len(pictures(run.page)) == 7


def test_the_snippet_on_the_page_gives_the_models_result(run, monkeypatch):
    monkeypatch.chdir(run.folder)
    names = {}
    exec(html.unescape(re.search("<pre><code>(.*?)</code>", run.page, re.S)[1]), names)
    row = pd.DataFrame(dict(zip(run.x, names["inputs"].values(), strict=True)))
    np.testing.assert_allclose(names["probabilities"], run.estimator.predict_proba(row))
    assert names["classes"] == list(run.estimator.classes_)


def test_accuracy_is_measured_on_the_test_rows(run):
    scores = run.findings.targets[TARGET].scores
    assert scores["MSRL"]["accuracy"] == pytest.approx(run.estimator.score(run.test.x, run.test.y))
    assert scores["PLS + linear"]["accuracy"] > 0.9 > scores["Constant guess"]["accuracy"]
    assert scores[baselines.TREES]["accuracy"] > 0.9


def test_auc_confusion_and_calibration_are_those_of_the_predictions(run):
    truth = run.test.y[TARGET].to_numpy(copy=True)
    truth[:20] = truth[:20][::-1]
    test = Labelled(run.test.x, pd.DataFrame({TARGET: truth}))
    found = report_quality(Trial.of(run.estimator.predictor_, run.rows, test))[TARGET]
    chances, is_second = run.estimator.predict_proba(test.x)[:, 1], truth == LABELS[1]
    assert found.scores["MSRL"]["auc"] == pytest.approx(roc_auc_score(is_second, chances), abs=0.02)
    assert (
        found.confusion["rows"] == confusion_matrix(truth, run.estimator.predict(test.x)).tolist()
    )
    assert np.mean(found.calibration["stated"]) == pytest.approx(chances.mean())
    assert np.mean(found.calibration["observed"]) == pytest.approx(is_second.mean())
    assert found.calibration["observed"][0] < 0.3 < 0.7 < found.calibration["observed"][-1]


def test_out_of_fold_figures_are_not_those_of_memorised_rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(3200, 30))).add_prefix("c")
    x["shop"] = rng.integers(60, size=3200).astype(str)
    y = pd.Series(x["c0"] * x["c1"] + x["c2"] + rng.normal(size=3200), name="y")
    estimator = MSRLRegressor(max_steps=400, random_state=0)
    rows = estimator.learn(x[:200], y[:200], None, None, None, None)
    left_out, unseen = (
        report_quality(Trial.of(estimator.predictor_, rows, test))["y"]
        for test in (None, Labelled(x[200:], y[200:].to_frame()))
    )
    assert left_out.rows == 200
    for method, scores in left_out.scores.items():
        assert scores["r2"] < unseen.scores[method]["r2"] + 0.1, method


def test_the_verdict_follows_the_held_out_rows(run):
    assert "was found:" in run.findings.headline() and 'class="verdict"' in run.page
    unrelated = Labelled(run.test.x, run.test.y.sample(frac=1, random_state=0))
    doubtful = assess(
        run.estimator,
        run.findings.source,
        300,
        Trial.of(run.estimator.predictor_, run.rows, unrelated),
    )
    assert "doubtful" in doubtful.headline()


def test_a_page_with_nothing_found_a_chosen_dimension_and_no_reference(run):
    estimator = copy.copy(run.estimator)
    curve = np.array([1, 2]), np.array([0.0, 0.01]), np.array([0.01, 0.01])
    estimator.dimension_selection_ = DimensionSelection(2, *curve, False)
    findings = dataclasses.replace(run.findings, found_information=False, reference=None)
    page = render_page(findings, estimator, run.trial, "")
    assert "Nothing was found" in page and 'class="verdict alarm"' in page
    assert "The dimension curve" in pictures(page)
    assert "R against its reference" not in pictures(page)


@pytest.mark.parametrize(("error", "verdict"), [(0.0, "better"), (1.0, "level"), (3.0, "worse")])
def test_the_comparison_with_a_linear_model(error, verdict):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2))
    y = pd.Series(5 * x[:, 0] + rng.normal(size=1000))
    truth, plain = y[800:], LinearRegression().fit(x[:800], y[:800])
    others = {baselines.ALL_COLUMNS: baselines.Baseline(2, plain.predict(x[800:]))}
    mean = truth.to_numpy() + error * rng.normal(size=200)
    own = Estimates(mean, mean[:, None] - quality.INTERVALS, mean[:, None] + quality.INTERVALS)
    found = quality._quality(own, 1, 0.5, others, quality.Target(truth, np.ones(200)))
    assert found.against_linear == verdict
    assert found.interval_coverage == np.mean(abs(mean - truth) <= quality.INTERVAL)
    assert found.scores[baselines.ALL_COLUMNS]["r2"] == pytest.approx(plain.score(x[800:], truth))


def test_a_browser_draws_every_picture_and_runs_no_user_text(run, tmp_path):
    command = [
        *chromium_command(tmp_path / "profile"),
        "--dump-dom",
        "--allow-file-access-from-files",
    ]
    (tmp_path / "report.html").write_text(run.page, encoding="utf-8")
    # The report allows no script, so a page around it does the looking.
    (tmp_path / "outer.html").write_text(
        """<meta charset="utf-8"><iframe src="report.html" width="500" onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.textContent = JSON.stringify([
            page.title, [...page.images].filter(each => each.naturalWidth > 100).length,
            page.scripts.length, root.scrollWidth <= root.clientWidth]);"></iframe>"""
    )
    dom = subprocess.check_output(
        [*command, (tmp_path / "outer.html").as_uri()], encoding="utf-8", timeout=120
    )
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert seen == [f"{TARGET} from <u>.csv", 7, 0, True]
