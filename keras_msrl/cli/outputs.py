"""The result folder's layout, and what a command may replace."""

from pathlib import Path

MODEL, ONNX, SAVED_MODEL = "model.msrl", "model.onnx", "saved_model"
METRICS, REPORT, LOGS = "metrics.json", "report.html", "logs"
# File browsers add the last two unasked.
_REPLACEABLE = {MODEL, ONNX, SAVED_MODEL, METRICS, REPORT, LOGS, ".DS_Store", "Thumbs.db"}


def check_free(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Pass --overwrite to replace it, or another --out.")


def check_not_input(out: Path, *inputs: Path) -> None:
    if out.exists() and any(each.exists() and out.samefile(each) for each in inputs):
        raise FileExistsError(f"{out} is an input of this command. Pass another --out.")


def check_result_folder(out: Path, overwrite: bool) -> None:
    """Only an empty folder, or an earlier result and nothing else, may be replaced."""
    if not out.exists():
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
    if others := sorted(names - _REPLACEABLE):
        raise FileExistsError(
            f"{out} holds {others[0]!r}, which a new result would destroy. "
            "Move that away, or pass another --out."
        )
    check_free(out, overwrite)
