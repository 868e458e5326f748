import base64
import json
import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest

import keras_msrl
from keras_msrl.cli import training
from keras_msrl.cli.holdout import divide_rows
from keras_msrl.cli.identifiers import is_row_id
from keras_msrl.cli.study import read_like, read_study
from tests.support.command import make_frame, msrl, refusal

FILES = {"model.msrl", "model.onnx", "saved_model", "metrics.json", "report.html", "logs"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    frame = make_frame()
    frame.loc[[3, 5], "effect"] = np.nan
    frame.loc[7, "noise"] = np.nan
    path = tmp_path_factory.mktemp("table") / "trial.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def fitted(table):
    """One real run in its own process, which is the only way to see TensorFlow's own output."""
    out = table.with_name("result")
    options = "--target effect --target outcome --categorical site --group patient --max-steps 500"
    command = [sys.executable, "-m", "keras_msrl", "fit", table, "--out", out, *options.split()]
    # Importing TensorFlow, as other tests do, sets its log level for every child process.
    env = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    return out, subprocess.run(command, env=env, capture_output=True, text=True, check=True)


@pytest.fixture
def result(fitted):
    return fitted[0]


@pytest.fixture
def earlier(tmp_path):
    folder = tmp_path / "earlier"
    folder.mkdir()
    for name in ("model.msrl", "metrics.json"):
        (folder / name).write_text("old")
    return folder


def test_fit_writes_every_file_and_says_how_it_read(fitted):
    out, run = fitted
    assert {path.name for path in out.iterdir()} == FILES
    assert list((out / "logs").rglob("events.out.tfevents.*"))
    for line in (
        "Target effect: continuous, blank in 2 rows",
        "Target outcome: categorical, 2 classes",
        "Number (2): dose (mg), noise",
        "Category (1): site",
        "Left out: serial (looks like a row id",
    ):
        assert line in run.stdout
    assert list(keras_msrl.load(out / "model.msrl").feature_names_in_) == [
        "dose (mg)",
        "noise",
        "site",
    ]


def test_standard_error_holds_only_progress(fitted):
    lines = fitted[1].stderr.splitlines()
    assert lines and all(line.startswith(("Training", "Exporting", "Testing")) for line in lines), (
        lines
    )


def test_every_row_trains_and_the_metrics_hold_on_new_rows(result):
    metrics, new = json.loads((result / "metrics.json").read_text()), make_frame(2000, seed=1)
    errors = keras_msrl.load(result / "model.msrl").conditional(new).mean()[:, 0] - new["effect"]
    scores = metrics["targets"]["effect"]["scores"]
    assert 0.9 < scores["MSRL"]["rmse"] / np.sqrt(np.mean(errors**2)) < 1.3
    assert scores["MSRL"]["r2"] > 0.7 and metrics["found_information"]
    assert metrics["training_rows"] == metrics["test_rows"] == 400 and metrics["out_of_fold"]
    assert next(iter(metrics["importance"])) == "dose (mg)"


def test_transform_keeps_every_row_in_order_with_keys_as_typed(result, table, tmp_path):
    out = tmp_path / "r.csv"
    msrl("transform", result, table, "--out", out, "--keep", "serial", "--keep", "site")
    written, frame = (pd.read_csv(f, dtype={"serial": str, "site": str}) for f in (out, table))
    assert list(written) == ["serial", "site", "R1", "R2"]
    pd.testing.assert_frame_equal(written[["serial", "site"]], frame[["serial", "site"]])
    expected = keras_msrl.load(result / "model.msrl").transform(frame)
    np.testing.assert_allclose(written[["R1", "R2"]], expected)


def test_predict_writes_intervals_and_probabilities(result, table, tmp_path):
    msrl("predict", result, table, "--out", tmp_path / "p.parquet", "--interval", 0.5)
    written = pd.read_parquet(tmp_path / "p.parquet")
    law = keras_msrl.load(result / "model.msrl").conditional(
        pd.read_csv(table, dtype={"site": str})
    )
    np.testing.assert_allclose(written["effect_predicted"], law.mean()[:, 0])
    ends = law.quantiles([0.25, 0.75])[:, 0]
    np.testing.assert_allclose(written[["effect_low", "effect_high"]], ends)
    np.testing.assert_allclose(written["outcome_probability_=up"], law.probabilities()[:, 0])
    assert (written["outcome_predicted"] == make_frame()["outcome"]).mean() > 0.85


def test_one_row_with_a_gap_and_an_unknown_label(result, tmp_path):
    (tmp_path / "new.csv").write_text("site;noise;dose (mg)\n99;NA;0,5\n")
    run = msrl("predict", result, tmp_path / "new.csv", "--out", tmp_path / "p.csv")
    (warning,) = run.stderr.splitlines()
    assert warning.startswith("Warning: Column 'site'") and "'99'" in warning
    written = pd.read_csv(tmp_path / "p.csv")
    assert len(written) == 1 and written.notna().all(axis=None)


def test_predict_flags_rows_in_another_unit(result, tmp_path):
    new = make_frame(40, seed=1)
    new.loc[:19, "dose (mg)"] = 1000 * (1 + new["dose (mg)"].abs())
    new.to_csv(tmp_path / "new.csv", index=False)
    run = msrl("predict", result, tmp_path / "new.csv", "--novelty", "--out", tmp_path / "p.csv")
    assert "'dose (mg)': 20 of 40 rows have a value far outside" in run.stderr
    found = pd.read_csv(tmp_path / "p.csv")["novelty"]
    assert found[:20].min() > 0.99 and found[20:].median() < 0.8


def test_evaluate_gives_the_figures_of_a_new_table_and_names_its_drift(result, tmp_path):
    new = make_frame(1500, seed=1).assign(noise=lambda x: x["noise"] + 1, w=lambda x: x["patient"])
    new.to_csv(table := tmp_path / "new.csv", index=False)
    run = msrl("evaluate", result, table, "--weight", "w", "--out", out := tmp_path / "e.json")
    assert "Columns that have drifted: 1 of 3." in run.stdout and "shifted" not in run.stderr
    found, law = (
        json.loads(out.read_text()),
        keras_msrl.load(result / "model.msrl").conditional(new),
    )
    squares = np.average((law.mean()[:, 0] - new["effect"]) ** 2, weights=new["w"])
    assert found["targets"]["effect"]["scores"]["MSRL"]["rmse"] == pytest.approx(squares**0.5)
    assert found["targets"]["outcome"]["scores"]["MSRL"]["accuracy"] > 0.85
    assert found["drift"]["noise"]["moved_share"] == pytest.approx(0.383, abs=0.06)
    assert "exists" in refusal("evaluate", result, table, "--out", out)
    new.assign(effect=new["effect"] + 5).to_csv(table, index=False)
    assert "'effect' has shifted" in msrl("evaluate", result, table).stderr
    new.drop(columns="outcome").to_csv(table, index=False)
    assert "'outcome'" in refusal("evaluate", result, table)


def test_export_writes_a_file_once(result, tmp_path):
    msrl("export", result, "--format", "onnx", "--out", tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size
    assert "--overwrite" in refusal("export", result, "--out", tmp_path / "m.onnx")
    assert "input" in refusal("export", result, "--out", result / "model.msrl", "--overwrite")


def test_a_written_table_replaces_another_only_when_asked(result, table, tmp_path):
    out = tmp_path / "r.csv"
    out.write_text("mine")
    assert "--overwrite" in refusal("transform", result, table, "--out", out)
    assert out.read_text() == "mine"
    msrl("transform", result, table, "--out", out, "--overwrite")
    assert out.read_text().startswith("R1,R2")
    assert "input" in refusal("transform", result, table, "--out", table, "--overwrite")


def test_mistakes_in_applying_get_one_line(result, table, tmp_path):
    (short := tmp_path / "short.csv").write_text("dose (mg),site\n1.5,12\n")
    (clash := tmp_path / "clash.csv").write_text("dose (mg),site,noise,R1\n1.5,12,0.5,a\n")
    out = ("--out", tmp_path / "p.csv")
    assert "no column 'noise'" in refusal("predict", result, short, *out)
    assert "no column 'key'" in refusal("predict", result, table, "--keep", "key", *out)
    assert "named 'R1'" in refusal("transform", result, clash, "--keep", "R1", *out)
    assert "holds no model.msrl" in refusal("predict", tmp_path, table, *out)
    assert "must end in" in refusal("predict", result, table, "--out", tmp_path / "p.doc")
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".parquet"])
def test_a_folder_of_parts_gives_what_one_table_does(result, tmp_path, ending):
    frame, parts = make_frame(120, seed=4), tmp_path / "parts"
    frame.loc[:9, "serial"] = None
    frame.loc[10:59, "noise"] = np.nan
    parts.mkdir()
    frame.to_csv(tmp_path / "whole.csv", index=False)
    frame[:10].to_csv(parts / "part-1.csv", index=False)
    frame[10:60].to_csv(parts / "part-2.csv", index=False, sep=";", decimal=",")
    frame[:0].to_parquet(parts / "part-3.parquet")
    frame[60:].to_parquet(parts / "part-10.parquet")
    (parts / "_SUCCESS").touch()
    for source in ("whole.csv", "parts"):
        out = tmp_path / f"of-{source[:5]}{ending}"
        run = msrl("predict", result, tmp_path / source, "--keep", "serial", "--out", out)
        assert "Wrote 120 rows" in run.stdout
    read = pd.read_parquet if ending == ".parquet" else pd.read_csv
    pd.testing.assert_frame_equal(*(read(tmp_path / f"of-{n}{ending}") for n in ("parts", "whole")))


def test_a_faulty_folder_is_named_and_nothing_is_written(result, tmp_path):
    parts, out = tmp_path / "parts", tmp_path / "r.csv"
    parts.mkdir()
    assert "holds no table" in refusal("transform", result, parts, "--out", out)
    make_frame(0).to_csv(parts / "a.csv", index=False)
    make_frame(0).to_csv(parts / "b.csv", index=False)
    assert "No part of" in refusal("transform", result, parts, "--out", out)
    make_frame(30).to_csv(parts / "a.csv", index=False)
    make_frame(30).drop(columns="noise").to_csv(parts / "b.csv", index=False)
    assert "b.csv: it has no column 'noise'" in refusal("transform", result, parts, "--out", out)
    assert "would become a part" in refusal("transform", result, parts, "--out", parts / "r.csv")
    assert "b.csv: it has no column 'noise'" in refusal("evaluate", result, parts)
    (parts / "year=2024").mkdir()
    assert "'year=2024'" in refusal("transform", result, parts, "--out", out)
    assert [path.name for path in tmp_path.iterdir()] == ["parts"]


def test_the_report_says_what_r_leaves_out_and_marks_empty_coordinates(result, table, tmp_path):
    assert "too few independent test rows" in (result / "report.html").read_text()  # 40 patients.
    options = "--target effect --drop outcome --drop patient --dim 5 --max-steps 300"
    msrl("fit", table, "--out", result := tmp_path / "own", *options.split())
    metrics = json.loads((result / "metrics.json").read_text())
    low, high = metrics["validation_information_interval"]
    assert low < metrics["validation_information"] < high
    assert metrics["sufficiency"]["pvalue"] > 0.05
    first, *spare = metrics["coordinates"].values()
    assert first["role"] == "mean" and first["leading_columns"][0] == "dose (mg)"
    assert first["added_nats"] > 1.9  # Of a true 2.3, as a single member has it.
    assert [(own["role"], own["added_nats"]) for own in spare] == [("nothing", 0)] * 4
    page = (result / "report.html").read_text()
    pictures = b"".join(map(base64.b64decode, re.findall(r'base64,([^"]+)', page)))
    assert "nats beyond R" in page and "<td>nothing</td>" in page
    assert b"R5 (empty)" in pictures and b"R1 (empty)" not in pictures


def test_mi_ranks_columns_and_drops_gaps_column_by_column(table):
    run = msrl("mi", table, "--target", "effect", "--drop", "outcome")
    rows = [line.strip().rsplit(maxsplit=4) for line in run.stdout.splitlines()[1:]]
    found = {name: (int(count), float(pvalue)) for name, _, count, _, pvalue in rows}
    assert rows[0][0] == "dose (mg)" and "outcome" not in found
    assert found["dose (mg)"][0] == 398 and 0 < found["dose (mg)"][1] < 0.01
    assert found["noise"][0] == 397 and found["noise"][1] > 0.01
    assert "'serial' looks like a row id" in run.stderr


def test_mi_selects_columns_and_conditions_on_others(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 4)), columns=["age", "years", "dose", "noise"])
    frame["years"] = frame["age"] + frame["years"] / 2
    frame["y"] = 2 * frame["age"] + frame["dose"] + rng.normal(size=500)
    frame.to_csv(path := tmp_path / "t.csv", index=False)

    def lines(*options):
        output = msrl("mi", path, "--target", "y", *options).stdout.splitlines()[1:]
        return {line.split()[0]: float(line.split()[-2]) for line in output}

    assert lines()["years"] > 0.2
    expected = {"dose": np.log(2) / 2, "years": 0, "noise": 0}
    assert lines("--given", "age") == pytest.approx(expected, abs=0.08)
    assert list(lines("--select")) == ["age", "dose"]
    assert list(lines("--select", "--given", "age")) == ["dose"]
    assert "No column adds" in msrl("mi", path, "--target", "noise", "--select").stdout
    assert "'height'" in refusal("mi", path, "--target", "y", "--given", "height")
    assert "both --given and --target" in refusal("mi", path, "--target", "y", "--given", "y")


def test_commands_load_only_what_they_need(result, table, tmp_path):
    code = """
import sys
from keras_msrl.cli import main

result, table, out = sys.argv[1:]
for command in ["--help"], ["fit", "--help"]:
    main(command, standalone_mode=False)
assert not {"numpy", "pandas"} & set(sys.modules)
main(["mi", table, "--target", "effect"], standalone_mode=False)
for command in "transform", "predict":
    main([command, result, table, "--out", out, "--overwrite"], standalone_mode=False)
assert not {"tensorflow", "keras", "dcor", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, result, table, tmp_path / "r.csv"], check=True)


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ("--target Efect", 1, "the nearest is 'effect'"),
        ("--target effect --drop zzz", 1, "no column 'zzz'"),
        ("--target effect --use zzz", 1, "no column 'zzz'"),
        ("--target effect --drop effect", 1, "both --target and --drop"),
        ("--target outcome --response continuous", 1, "holds text"),
        ("--target effect --group outcome", 1, "at least 3 groups"),
        ("--target effect --validation absent.csv", 1, "absent.csv"),
        ("--target effect --response auto --response auto", 2, "--response"),
        ("--target effect --dim two", 2, "--dim"),
        ("--target effect --dims 2", 2, "--dims"),
        ("", 2, "--target"),
    ],
)
def test_mistakes_in_fitting_get_one_line(table, tmp_path, options, code, cause):
    assert cause in refusal("fit", table, "--out", tmp_path / "out", *options.split(), code=code)
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_result_is_overwritten_and_only_when_asked(table, earlier, tmp_path):
    fit = ("fit", table, "--target", "effect", "--out")
    assert "--overwrite" in refusal(*fit, earlier)
    assert "--overwrite" in refusal("demo", "--out", earlier)
    assert "not an earlier result" in refusal(*fit, tmp_path, "--overwrite")
    assert "is a file" in refusal(*fit, table, "--overwrite")
    (earlier / "notes.txt").write_text("mine")
    assert "'notes.txt'" in refusal(*fit, earlier, "--overwrite")


def test_an_interruption_leaves_the_earlier_result_and_nothing_else(table, earlier, monkeypatch):
    def interrupted(estimator, parts, logs):
        logs.mkdir()
        raise KeyboardInterrupt

    monkeypatch.setattr(training, "_train", interrupted)
    msrl("fit", table, "--target", "effect", "--out", earlier, "--overwrite", code=130)
    assert list(earlier.parent.iterdir()) == [earlier]
    assert [path.read_text() for path in earlier.iterdir()] == ["old", "old"]


def test_the_demo_replaces_an_earlier_demo(tmp_path, monkeypatch):
    from keras_msrl.cli.demo import TABLE

    monkeypatch.chdir(tmp_path)
    (out := tmp_path / "msrl-demo").mkdir()
    (out / "model.msrl").write_text("old")
    (out / "metrics.json").write_text(json.dumps({"source": {"table": TABLE}}))
    printed = msrl("demo", "--max-steps", 100).stdout
    assert all(word in printed for word in ("PCA", "PLS", "onnxruntime gives"))
    assert {path.name for path in out.iterdir()} == FILES
    assert json.loads((out / "metrics.json").read_text())["source"]["table"] == TABLE
    assert list(keras_msrl.load(out / "model.msrl").classes_) == list(range(10))


def test_a_validation_table_is_read_alike_and_halved(table, tmp_path):
    make_frame(60, seed=1).iloc[:, ::-1].to_csv(path := tmp_path / "later.csv", index=False)
    study = read_study(table, {}, ["effect"], ["serial"], ["site"])
    parts = divide_rows(study, ["continuous"], read_like(study, path, {}), 0)
    assert len(parts.training[0]) == 398 and len(parts.test[0]) == 30
    assert sorted([*parts.test[0].index, *parts.validation[0].index]) == list(range(60))
    assert set(parts.test[0]["site"]) == {"007", "12", "31"}


def test_a_gap_does_not_turn_class_codes_into_a_measurement(tmp_path):
    (path := tmp_path / "codes.csv").write_text("x,y\n" + "1.5,0\n2.5,1\n3.5,\n" * 5)
    study = read_study(path, {}, ["y"], [], [])
    assert (
        training.choose_kind(study.y["y"]) == "categorical"
        and study.intake.rows_without_target == 5
    )


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("n", RNG.permutation(200) + 1000, True),
        ("n", np.sort(RNG.choice(600, 200, replace=False)), True),
        ("customerId", RNG.integers(10**9, size=200), True),
        ("name", [f"row {k}" for k in range(200)], True),
        ("price", RNG.integers(10**6, size=200), False),
        ("paid", np.sort(RNG.integers(10**6, size=200)), False),
        ("age", RNG.integers(200, size=200), False),
        ("depth", np.linspace(0, 1, 200), False),
        ("day", pd.date_range("2024-01-01", periods=200), False),
    ],
)
def test_row_ids(name, values, expected):
    assert is_row_id(pd.Series(values, name=name)) == expected


def test_use_keeps_a_row_id_and_a_repeated_id_is_named(tmp_path):
    frame = make_frame(50).rename(columns={"patient": "ward_id"}).assign(blank=np.nan)
    frame.to_csv(path := tmp_path / "ids.csv", index=False)
    study = read_study(path, {}, ["effect"], [], [])
    with pytest.warns(UserWarning, match="'ward_id' is named like an id"):
        study.leave_out_unusable(use=["serial"])
    assert "serial" in study.x and study.left_out == {"blank": "empty"}


def test_weights_reach_the_model_and_every_figure(tmp_path):
    rng, path, out = np.random.default_rng(0), tmp_path / "survey.csv", tmp_path / "result"
    x, weight = rng.normal(size=6000), np.resize([1, 9, 0], 6000)
    y = x + np.resize([0, 2, 50], 6000) + 0.3 * rng.normal(size=6000)
    pd.DataFrame({"x": x, "people": weight, "y": y}).to_csv(path, index=False)
    run = msrl("fit", path, "--target", "y", "--weight", "people", "--max-steps", 300, "--out", out)
    assert "weight is zero: 2,000" in run.stdout and "Left out: people (--weight)" in run.stdout
    model = keras_msrl.load(out / "model.msrl")
    assert np.mean(model.predict(pd.DataFrame({"x": x})) - x) == pytest.approx(1.8, abs=0.1)
    scores = json.loads((out / "metrics.json").read_text())["targets"]["y"]["scores"]
    wanted = model.score(pd.DataFrame({"x": x}), y, sample_weight=weight)
    assert scores["MSRL"]["r2"] == pytest.approx(wanted, abs=0.03)
    assert scores["All columns + linear"]["r2"] == pytest.approx(wanted, abs=0.05)


@pytest.mark.parametrize(
    ("cell", "message"), [("-1", "row 3 is -1"), ("", "row 3 is blank"), ("0", "all zero")]
)
def test_a_bad_weight_is_named(tmp_path, cell, message):
    path = tmp_path / "t.csv"
    path.write_text(f"x,w,y\n1,0,5\n2,0,6\n3,{cell},7\n")
    assert message in refusal(
        "fit", path, "--target", "y", "--weight", "w", "--out", tmp_path / "o"
    )


def test_export_writes_the_outputs_asked_for(result, tmp_path):
    wanted = "--output", "prediction", "--output", "probabilities"
    msrl("export", result, "--out", tmp_path / "m.onnx", *wanted)
    names = [output.name for output in onnx.load(tmp_path / "m.onnx").graph.output]
    assert names == ["prediction", "probabilities"]
