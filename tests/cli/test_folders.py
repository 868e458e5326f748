"""Folders of parts. A sample is cut to a few hundred rows, so that most rows wait on disk."""

import json

import numpy as np
import pandas as pd
import pytest

import keras_msrl
from keras_msrl.cli.identifiers import is_row_id
from keras_msrl.cli.study import read_study
from keras_msrl.tables import samples
from keras_msrl.tables.samples import Samples
from tests.support.command import make_frame, msrl, refusal


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(samples, "MAX_SAMPLE_ROWS", 400)
    monkeypatch.setattr(samples, "PIECES", 32)


def folder_of(frame, path, parts=5):
    path.mkdir()
    for at, rows in enumerate(np.array_split(np.arange(len(frame)), parts)):
        if at % 2:
            frame.iloc[rows].to_parquet(path / f"part-{at}.parquet")
        else:
            frame.iloc[rows].to_csv(path / f"part-{at}.csv", index=False)
    return path


def fit(table, out, *options):
    msrl("fit", table, "--out", out, *options)
    return json.loads((out / "metrics.json").read_text())


@pytest.mark.parametrize("seed", range(4))
def test_samples_hold_each_row_once_and_each_spans_a_sorted_table(small_samples, seed):
    ends = np.cumsum(np.random.default_rng(seed).integers(0, 900, 8))
    whole = pd.DataFrame({"at": np.arange(ends[-1])})
    found = Samples(whole.iloc[rows] for rows in np.split(whole.index.to_numpy(), ends[:-1]))
    assert sorted(pd.concat(list(found))["at"]) == list(whole["at"])
    for sample in found:
        assert 250 < len(sample) < 440 and sample["at"].is_monotonic_increasing
        assert abs(sample["at"].mean() / len(whole) - 0.5) < 0.06


def test_a_column_keeps_its_type_where_a_part_leaves_it_blank(tmp_path):
    frame = pd.DataFrame(
        {
            "day": pd.date_range("2024-03-01", periods=40).where(np.arange(40) >= 20),
            "flag": pd.array([None] * 20 + [True, False] * 10, "boolean"),
            "code": [None] * 10 + ["007"] * 10 + ["12", "31"] * 10,
            "size": np.arange(40) / 8,
            "y": [None] * 10 + list(range(30)),
        }
    )
    frame.to_csv(tmp_path / "whole.csv", index=False)
    (tmp_path / "parts").mkdir()
    for at in range(4):
        frame[10 * at : 10 * at + 10].to_csv(tmp_path / "parts" / f"{at}.csv", index=False)
    whole, parts = (read_study(tmp_path / n, {}, ["y"], [], []) for n in ("whole.csv", "parts"))
    pd.testing.assert_frame_equal(parts.x, whole.x)
    pd.testing.assert_frame_equal(parts.y, whole.y)
    assert parts.intake.rows_without_target == 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise": "high"}, "'noise' holds numbers in a.csv, but labels in b.csv"),
        ({"extra": 1}, "b.csv and the parts before it do not share 'extra'"),
        ({"patient": -1}, "of b.csv must be 0 or more, but that of row 1 is -1"),
    ],
)
def test_parts_that_disagree_are_named(tmp_path, change, message):
    (parts := tmp_path / "parts").mkdir()
    make_frame(30).to_csv(parts / "a.csv", index=False)
    make_frame(30).assign(**change).to_csv(parts / "b.csv", index=False)
    options = "--target", "effect", "--weight", "patient", "--out", tmp_path / "m"
    assert message in refusal("fit", parts, *options)


def test_a_short_folder_gives_the_model_of_one_file(tmp_path):
    frame = make_frame(200).drop(columns=["outcome", "site"])
    frame.to_csv(tmp_path / "whole.csv", index=False)
    found = [
        fit(table, tmp_path / f"of-{at}", "--target", "effect", "--max-steps", 40)
        for at, table in enumerate([tmp_path / "whole.csv", folder_of(frame, tmp_path / "parts")])
    ]
    assert found[0]["targets"] == found[1]["targets"]


def test_rows_beyond_the_sample_train(small_samples, tmp_path):
    def waves(rows, seed):
        x = np.random.default_rng(seed).uniform(-1, 1, (rows, 4))
        return (
            pd.DataFrame(x)
            .add_prefix("x")
            .assign(y=np.sin(3 * x[:, 0] * x[:, 1] + 2 * x[:, 2]) + x[:, 3] * x[:, 0])
        )

    frame, new = waves(7000, 0).sort_values("y"), waves(1000, 1)
    frame.insert(0, "line", np.arange(7000))
    options = "--target", "y", "--max-steps", 1500
    metrics = fit(folder_of(frame, tmp_path / "parts"), tmp_path / "all", *options)
    assert metrics["training_rows"] == 7000 and "row id" in metrics["source"]["left_out"]["line"]
    few = keras_msrl.MSRLRegressor(max_steps=1500, random_state=0, verbose=False)
    sample = waves(400, 2)
    models = keras_msrl.load(tmp_path / "all" / "model.msrl"), few.fit(sample.iloc[:, :4], sample.y)
    of_all, of_few = (1 - model.score(new.iloc[:, :4], new.y) for model in models)
    assert of_all < 0.02 and of_all < of_few / 3


@pytest.mark.parametrize("by", ["record", "group"])
def test_copies_on_disk_do_not_pass_for_information(small_samples, tmp_path, by):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 7))).add_prefix("c").rename(columns={"c6": "y"})
    frame = frame.loc[np.repeat(frame.index, 20)]
    options = ["--target", "y", "--max-steps", 600]
    if by == "group":
        frame = (frame + 0.01 * rng.normal(size=frame.shape)).assign(site=frame.index)
        options += ["--group", "site"]
    else:
        frame["stamp"] = rng.normal(size=len(frame))
    metrics = fit(folder_of(frame, tmp_path / "parts"), tmp_path / "m", *options)
    assert (
        not metrics["found_information"] and metrics["targets"]["y"]["scores"]["MSRL"]["r2"] < 0.1
    )


def test_a_class_that_the_sample_lacks_is_known(small_samples, tmp_path):
    frame = make_frame(3000)[["dose (mg)", "noise"]]
    frame["grade"] = np.where(frame["dose (mg)"] > 0, 1.0, 2.0)
    frame.loc[[5, 1500, 2900], "grade"] = [2.5, 3.0, 4.0]
    options = "--target", "grade", "--response", "categorical", "--max-steps", 200
    metrics = fit(folder_of(frame, tmp_path / "parts"), tmp_path / "m", *options)
    classes = keras_msrl.load(tmp_path / "m" / "model.msrl").classes_
    assert list(classes) == ["1.0", "2.0", "2.5", "3.0", "4.0"]
    assert metrics["targets"]["grade"]["scores"]["MSRL"]["accuracy"] > 0.9


def test_a_long_folder_is_evaluated_on_every_row(small_samples, tmp_path):
    make_frame(300).drop(columns=["serial", "patient"]).to_csv(tmp_path / "t.csv", index=False)
    options = "--target effect --target outcome --max-steps 60"
    fit(tmp_path / "t.csv", tmp_path / "m", *options.split())
    frame = make_frame(2000, seed=1).sort_values("effect").drop(columns="serial")
    frame.loc[::7, "effect"], frame["noise"] = np.nan, frame["noise"] + 1
    frame.to_csv(tmp_path / "whole.csv", index=False)
    found = []
    for table in (tmp_path / "whole.csv", folder_of(frame, tmp_path / "parts")):
        out = tmp_path / f"{table.stem}.json"
        msrl("evaluate", tmp_path / "m", table, "--weight", "patient", "--out", out)
        found.append(pd.json_normalize(json.loads(out.read_text())).iloc[0])
    whole, parts = found
    assert list(whole.index) == list(parts.index)
    for name, wanted in whole.items():
        if name.endswith("information"):  # It reads a little low on so few rows at a time.
            assert parts[name] == pytest.approx(wanted, rel=0.15)
        elif name.endswith(("auc", "stated", "observed", "p_value")):
            np.testing.assert_allclose(parts[name], wanted, atol=0.07, err_msg=name)
        elif name.endswith("confusion.rows"):
            np.testing.assert_allclose(parts[name], wanted, rtol=0.1, atol=1)
        elif isinstance(wanted, float):
            assert parts[name] == pytest.approx(wanted, rel=1e-9), name
        else:
            assert parts[name] == wanted, name


def test_a_sample_tells_row_numbers_from_whole_measurements():
    rng = np.random.default_rng(0)
    numbers = rng.choice(1_000_000, 20_000, replace=False)
    cents = rng.integers(1_000_000, size=20_000)
    assert is_row_id(pd.Series(numbers, name="n"), 0.02)
    assert not is_row_id(pd.Series(cents, name="n"), 0.02)
