"""`msrl demo`: `msrl fit` on scikit-learn's handwritten digits, and a check of the ONNX file."""

import json
from pathlib import Path

import click
import numpy as np
from sklearn.datasets import load_digits

from keras_msrl.cli import outputs
from keras_msrl.cli.holdout import Parts
from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.report.findings import Source
from keras_msrl.cli.training import make_estimator, write_result
from keras_msrl.data.splits import assign_folds

TABLE = "scikit-learn's handwritten digits"
TOLERANCE = 1e-5


def run_demo(out: Path, seed: int, max_steps: int | None, overwrite: bool) -> None:
    overwrite = overwrite or _is_earlier_demo(out)
    outputs.check_result_folder(out, overwrite)
    x, y = load_digits(return_X_y=True, as_frame=True)
    rows, kinds = Labelled(x, y.to_frame("digit")), ["categorical"]
    click.echo(f"{TABLE}: {len(x):,} images of {x.shape[1]} pixels, to be reduced to 2 numbers")
    estimator = make_estimator(kinds, n_components=2, max_steps=max_steps, random_state=seed)
    # A fifth is set aside, so that the figures are those of the whole model.
    is_test = assign_folds(np.arange(len(y)), 5, np.random.default_rng(seed), y.to_numpy()) == 0
    parts = Parts(rows.take(~is_test), None, None, rows.take(is_test))
    write_result(estimator, parts, Source(TABLE, None, 0, {}), out, overwrite)

    from keras_msrl.exporting import onnx_file

    test = x[is_test]
    found = onnx_file.load(out / outputs.ONNX)({name: test[name].to_numpy() for name in test})
    gap = max(
        np.abs(found["representation"] - estimator.transform(test)).max(),
        np.abs(found["probabilities"] - estimator.predict_proba(test)).max(),
    )
    if not gap <= TOLERANCE:
        raise click.ClickException(f"onnxruntime differs from the model by {gap:.1e}.")
    click.echo(f"onnxruntime gives the model's results on the test rows, within {gap:.1e}.")


def _is_earlier_demo(out: Path) -> bool:
    try:
        return json.loads((out / outputs.METRICS).read_bytes())["source"]["table"] == TABLE
    except (OSError, ValueError, LookupError, TypeError):
        return False
