"""The command on a folder that is larger than memory: python -m benchmarks.folders SCRATCH

It writes 5 GB there, and the command needs 8 GB more in the temporary folder.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.runner import in_new_process, row, timing

PART_ROWS, COLUMNS, NOISE = 200_000, 50, 0.1
COMMANDS = ("fit --max-steps 20000", "fit", "predict", "evaluate")


def write_parts(folder: Path, numbers: range) -> None:
    """y is a sum of 40 waves, each along its own direction among ten of the columns."""
    directions = np.random.default_rng(0).normal(size=(10, 40)) / 2
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        if not (path := folder / f"part-{number}.parquet").exists():
            rng = np.random.default_rng([1, number])
            x = rng.standard_normal((PART_ROWS, COLUMNS), np.float32)
            y = np.sin(x[:, :10] @ directions).sum(axis=1) / 4 + NOISE * rng.normal(size=len(x))
            frame = pd.DataFrame(x).add_prefix("c").assign(y=y)
            frame.to_parquet(unfinished := folder / "_unfinished", use_dictionary=False)
            unfinished.rename(path)


def run(words: str, scratch: Path) -> list[str]:
    """Seconds, and the peak of resident memory."""
    line, start = [sys.executable, "-m", "keras_msrl", *words.split()], time.perf_counter()
    child = subprocess.Popen([*line, "--overwrite"], cwd=scratch, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, line)
    return [f"{time.perf_counter() - start:.0f}", f"{usage.ru_maxrss * 1024 / 1e9:.2f}"]


def measure(words: str, count: int, scratch: Path) -> list[str]:
    """The cells of one row. `predict` and `evaluate` use the last fit's model."""
    command, _, options = words.partition(" ")
    if command != "fit":
        out = "predicted.parquet" if command == "predict" else "scores.json"
        return [*run(f"{command} model-{count} {count} --out {out}", scratch), ""]
    cells = run(f"fit {count} --target y --out model-{count} {options}", scratch)
    run(f"evaluate model-{count} new --out new.json", scratch)
    found = json.loads((scratch / "new.json").read_text())
    return [*cells, f"{found['targets']['y']['scores']['MSRL']['rmse']:.4f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--parts", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    arguments = parser.parse_args()
    scratch = arguments.scratch
    in_new_process(write_parts, scratch / "new", range(10_000, 10_001))
    row("Rows", "Command", "Seconds", "Peak memory, GB", "RMSE on new rows", header=True)
    for count in arguments.parts:
        in_new_process(write_parts, scratch / str(count), range(count))
        for words in arguments.commands:
            cells = timing(f"folder {count} {words}", partial(measure, words, count, scratch))
            row(f"{count * PART_ROWS:,}", f"`{words}`", *cells)


if __name__ == "__main__":
    main()
