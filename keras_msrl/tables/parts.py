"""A table that is stored as a folder of files, each of which fits in memory."""

import re
from pathlib import Path


def parts_of(path: Path) -> list[Path]:
    """In the order of their names, with part-2 before part-10. A file is its own only part."""
    if not path.is_dir():
        return [path]
    # Spark and Hadoop keep their marks and checksums under such names.
    entries = [entry for entry in path.iterdir() if not entry.name.startswith((".", "_"))]
    if inner := next((entry for entry in sorted(entries) if entry.is_dir()), None):
        raise ValueError(f"{path} holds the folder {inner.name!r}. Parts must lie side by side.")
    if not entries:
        raise ValueError(f"{path} is a folder that holds no table.")
    return sorted(entries, key=lambda entry: (_by_number(entry.name), entry.name))


def _by_number(name: str) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
