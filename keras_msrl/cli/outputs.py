"""The result folder's layout, and what a command may replace."""

import re
from collections import Counter
from pathlib import Path

from keras_msrl._utils.files import local_path
from keras_msrl._utils.own_files import files_in, strangers_in_saved_model

MODEL, ONNX, SAVED_MODEL = "model.msrl", "model.onnx", "saved_model"
METRICS, REPORT, LOGS = "metrics.json", "report.html", "logs"
_EVENTS = re.compile(rf"{LOGS}/(train|validation)/events\.out\.tfevents\.[^/]+")


def check_free(out: Path, overwrite: bool) -> None:
    if local_path(out).exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Pass --overwrite to replace it, or another --out.")


def check_not_input(out: Path, *inputs: Path) -> None:
    if out.exists() and any(each.exists() and out.samefile(each) for each in inputs):
        raise FileExistsError(f"{out} is an input of this command. Pass another --out.")


def check_result_folder(out: Path, overwrite: bool) -> None:
    """Only an empty folder, or an earlier result and nothing else, may be replaced."""
    if not local_path(out).exists():
        return
    if not out.is_dir():
        raise FileExistsError(f"{out} is a file. Pass a folder as --out.")
    if out.samefile(Path.cwd()):
        raise FileExistsError("--out cannot be the current folder. Name a new folder inside it.")
    names = {entry.name for entry in out.iterdir()}
    if not names:
        return
    if not {MODEL, METRICS} <= names:
        raise FileExistsError(f"{out} is not empty and not an earlier result. Pass another --out.")
    if others := _strangers(out):
        raise FileExistsError(
            f"{out} holds {others[0]!r}, which a new result would destroy. "
            "Move that away, or pass another --out."
        )
    check_free(out, overwrite)


def _strangers(out: Path) -> list[str]:
    """Files that `msrl fit` did not write. It writes one file of events for each of two folders."""
    names = [name for name in files_in(out) if not name.startswith(f"{SAVED_MODEL}/")]
    events = {name: found[1] for name in names if (found := _EVENTS.fullmatch(name))}
    counts = Counter(events.values())
    own = {MODEL, ONNX, METRICS, REPORT, *(n for n, kind in events.items() if counts[kind] == 1)}
    inner = [f"{SAVED_MODEL}/{name}" for name in strangers_in_saved_model(out / SAVED_MODEL)]
    return [name for name in names if name not in own] + inner
