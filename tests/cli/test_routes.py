"""One answer by every route, and files that destroy and disclose nothing."""

import json
import re
import resource
import shutil
import signal
import zipfile

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf
from scipy import sparse

import keras_msrl
from tests.support.command import msrl, refusal
from tests.support.random_tables import random_table, respelled, untidy

LABELS = ["dose", "floor", "open"]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """From a file with a space after each comma, and two rows for each person."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("salaries")
    table = random_table(rng, 300)
    pay = (
        5e4
        + 2e4 * (table["town"] == "Ayr")
        + 50 * table["size"].fillna(0)
        + rng.normal(0, 3e3, 300)
    )
    pay = np.r_[pay[:149], 4_321_987.65].round(2).repeat(2)
    table.loc[1::2, ["town", "size"]] = table.loc[::2, ["town", "size"]] = table[["town", "size"]][
        :150
    ].to_numpy()
    people = [f"person{row // 2}@example.org" for row in range(300)]
    tenure = rng.uniform(1000, 9000, 150).round(3).repeat(2)
    whole = table.assign(contact=people, tenure=tenure, pay=pay)
    (folder / "staff.csv").write_text(whole.to_csv(index=False).replace(",", ", "))
    options = [f"--categorical={name}" for name in LABELS] + ["--max-steps=200", "--target=pay"]
    said = msrl("fit", folder / "staff.csv", "--out", folder / "result", *options)
    return folder / "result", whole, said


@pytest.mark.filterwarnings("ignore::keras_msrl.NoveltyWarning")
@pytest.mark.parametrize("seed", range(3))
def test_python_the_command_and_both_exports_agree_on_any_spelling(result, tmp_path, seed):
    rng, out = np.random.default_rng(seed), result[0]
    table, estimator = random_table(rng).assign(tenure=5000.0), keras_msrl.load(out / "model.msrl")
    wanted = estimator.predict(table)
    assert np.ptp(wanted) > 1e4
    for _ in range(5):
        np.testing.assert_allclose(estimator.predict(respelled(table, rng)), wanted, rtol=1e-9)
    raw = table.assign(town=untidy(table["town"], rng))
    raw[list(rng.permutation(raw.columns))].to_csv(tmp_path / "new.csv", index=False)
    msrl("predict", out, tmp_path / "new.csv", "--out", tmp_path / "found.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "found.csv")["pay_predicted"], wanted)
    raw["day"] = (raw["day"] - pd.Timestamp(0)).dt.total_seconds()
    feed = {
        name: own.astype(str).to_numpy(object) if name in (*LABELS, "town") else own.to_numpy(float)
        for name, own in raw.items()
    }
    feed["size"] = np.r_[np.inf, feed["size"][1:]]
    wanted[0] = np.nan
    session = onnxruntime.InferenceSession(out / "model.onnx")
    np.testing.assert_allclose(session.run(["prediction"], feed)[0], wanted, rtol=1e-6)
    loaded = tf.saved_model.load(out / "saved_model")
    found = loaded.signatures["serving_default"](**{k: tf.constant(v) for k, v in feed.items()})
    np.testing.assert_allclose(found["prediction"], wanted, rtol=1e-6)
    blank = {
        name: np.array([" "], object) if own.dtype == object else own[1:2]
        for name, own in feed.items()
    }
    assert np.isfinite(session.run(["prediction"], blank)[0]).all()


def test_no_output_holds_an_address_or_one_persons_value(result):
    out, table, said = result
    assert "Left out: contact (identifies people" in said.stdout
    contents = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    contents.append(zipfile.ZipFile(out / "model.msrl").read("model.json"))
    values = np.unique(table[["pay", "tenure"]])
    for content in contents:
        assert b"example.org" not in content
        written = np.array(re.findall(rb"\d{4,7}\.\d+", content), float)
        stored = [np.frombuffer(content[at : at + (len(content) - at) // 8 * 8]) for at in range(8)]
        numbers = np.concatenate([written, *stored])
        numbers = numbers[(numbers > 999) & (numbers < 1e7)]
        assert not len(numbers) or np.abs(numbers[:, None] - values).min() > 1e-6
    assert not re.search("Ayr|Ives", (out / "report.html").read_text())


def test_a_persons_rows_are_held_out_together(result):
    figures = json.loads((result[0] / "metrics.json").read_text())
    assert figures["test_rows"] < 30  # Of the latest 60, most people also have an earlier row.


@pytest.mark.parametrize(
    "stranger",
    [
        "logs/other/events.out.tfevents.1",
        "logs/train/events.out.tfevents.2",
        "logs/t.csv",
        "saved_model/serve.py",
    ],
)
def test_overwriting_a_result_keeps_what_a_user_put_there(result, tmp_path, stranger):
    out = shutil.copytree(result[0], tmp_path / "result")
    (out / stranger).parent.mkdir(exist_ok=True)
    (out / stranger).write_text("mine")
    arguments = result[0].with_name("staff.csv"), "--target", "pay", "--out", out, "--overwrite"
    assert "would destroy" in refusal("fit", *arguments)
    assert (out / stranger).read_text() == "mine"


@pytest.mark.parametrize("stranger", ["serve.py", "assets/notes.txt", "assets.extra/warm_up"])
def test_exporting_keeps_what_a_user_put_there(result, tmp_path, stranger):
    out = shutil.copytree(result[0] / "saved_model", tmp_path / "served")
    (out / stranger).write_text("mine")
    with pytest.raises(FileExistsError, match=stranger):
        keras_msrl.load(result[0] / "model.msrl").export(out, "tf_saved_model")


def test_a_url_is_refused_before_the_wait(result):
    table = result[0].with_name("staff.csv")
    assert "is a URL" in refusal("fit", table, "--target", "pay", "--out", "gs://bucket/result")
    assert "is a URL" in refusal("predict", result[0], table, "--out", "gs://bucket/p.csv")


@pytest.mark.parametrize("room", [100, 20_000])
def test_a_full_disk_gets_one_line(result, tmp_path, room):
    table = result[0].with_name("staff.csv")
    commands = [
        ("export", result[0], "--format", "tf_saved_model", "--out", tmp_path / "served"),
        (
            "fit",
            table,
            "--target",
            "pay",
            "--drop",
            "day",
            "--max-steps",
            8,
            "--out",
            tmp_path / "r",
        ),
    ]
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        errors = [msrl(*command, code=1).stderr.splitlines()[-1] for command in commands]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert all(
        re.fullmatch("Error: .*File too large, so .* was not written", own) for own in errors
    )
    assert not list(tmp_path.iterdir())


def test_any_damage_to_a_model_is_named(result, tmp_path):
    rng, whole = np.random.default_rng(0), (result[0] / "model.msrl").read_bytes()
    content = json.loads(zipfile.ZipFile(result[0] / "model.msrl").read("model.json"))
    path, refused = tmp_path / "m.msrl", 0
    for at in (*range(100), *range(-150, 0)):
        damaged = bytearray(whole)
        damaged[at] ^= rng.integers(1, 256)
        path.write_bytes(damaged)
        try:
            keras_msrl.load(path)
        except ValueError as error:
            assert "m.msrl" in str(error)
            refused += 1
    assert refused > 100
    for wrong in ([], content | {"estimator": "Other"}, content | {"fitted": {}}):
        with zipfile.ZipFile(path, "w") as file:
            file.writestr("header.json", '{"format_version": 2}')
            file.writestr("model.json", json.dumps(wrong))
        with pytest.raises(ValueError, match="damaged"):
            keras_msrl.load(path)


def test_codes_are_written_back_as_typed_and_a_blank_is_a_label(tmp_path):
    is_yes = np.random.default_rng(0).random(200) < 0.5
    frame = pd.DataFrame(
        {"tick": np.where(is_yes, "yes", ""), "kind": np.where(is_yes, "007", "120")}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    ranking = msrl("mi", tmp_path / "t.csv", "--target", "kind").stdout.split()
    assert float(ranking[-2]) == pytest.approx(np.log(2), abs=0.05)
    read = keras_msrl.tables.read_table(tmp_path / "t.csv", categories={"kind": ()})
    keras_msrl.MSRLClassifier(max_steps=64).fit(read[["tick"]], read["kind"]).save(
        tmp_path / "m.msrl"
    )
    msrl("predict", tmp_path / "m.msrl", tmp_path / "t.csv", "--out", tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv", dtype=str)["kind_predicted"].equals(frame["kind"])


def test_sparse_rows_and_binned_classes(tmp_path):
    x = sparse.random_array((200, 3), density=0.5, format="csr", random_state=0)
    y = pd.cut(x.toarray().sum(axis=1), 2)
    estimator = keras_msrl.MSRLClassifier(max_steps=64, random_state=0).fit(x, y)
    estimator.save(tmp_path / "m.msrl")
    found = keras_msrl.load(tmp_path / "m.msrl").predict(x.tocsc())
    assert (
        list(found) == list(estimator.predict(x.toarray()))
        and np.mean(found == np.asarray(y)) > 0.9
    )
