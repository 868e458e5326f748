"""The command, run in this process, and a table to give it."""

import numpy as np
import pandas as pd
from click.testing import CliRunner

from keras_msrl.cli import console, main


def msrl(*arguments, code=0):
    # Naming the variables makes the runner restore them, so that other tests are not affected.
    runner = CliRunner(env=dict.fromkeys(console._TENSORFLOW_DEFAULTS) | {"XLA_FLAGS": ""})
    result = runner.invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def refusal(*arguments, code=1):
    (line,) = msrl(*arguments, code=code).stderr.splitlines()
    return line


def make_frame(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    dose, site = rng.normal(size=rows), rng.choice(["007", "12", "31"], rows)
    return pd.DataFrame(
        {
            "serial": [f"{row:05}" for row in range(rows)],
            "dose (mg)": dose.round(4),
            "noise": rng.normal(size=rows).round(4),
            "site": site,
            "patient": rng.integers(40, size=rows),
            "effect": (3 * dose + 2 * (site == "007") + 0.3 * rng.normal(size=rows)).round(4),
            "outcome": np.where(dose > 0, "=up", "down"),
        }
    )
