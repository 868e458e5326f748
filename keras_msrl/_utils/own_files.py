"""Telling what this package wrote into a folder from what a user put there."""

import re
from pathlib import Path

METADATA_KEY = "keras_msrl"
METADATA_FILE = f"assets.extra/{METADATA_KEY}.json"
_OF_SAVED_MODEL = re.compile(
    rf"saved_model\.pb|fingerprint\.pb|variables/variables\.(?:index|data-[-\w]+)|{METADATA_FILE}"
)
_OF_FILE_BROWSERS = (".DS_Store", "Thumbs.db")


def files_in(folder: Path) -> list[str]:
    """Relative paths, at any depth. A link counts as a file."""
    found = (each for each in folder.rglob("*") if each.is_symlink() or not each.is_dir())
    return sorted(
        each.relative_to(folder).as_posix() for each in found if each.name not in _OF_FILE_BROWSERS
    )


def strangers_in_saved_model(folder: Path) -> list[str]:
    names = files_in(folder)
    if not {METADATA_FILE, "saved_model.pb"} <= set(names):
        return names
    graph = (folder / "saved_model.pb").read_bytes()
    return [
        name
        for name in names
        if not _OF_SAVED_MODEL.fullmatch(name)
        and not (name.startswith("assets/") and name.removeprefix("assets/").encode() in graph)
    ]
