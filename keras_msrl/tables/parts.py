"""A table that is stored as a folder of files, each of which fits in memory."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from keras_msrl.tables.names import listed
from keras_msrl.tables.reading import read_table

_KINDS = {"b": "true or false", "i": "numbers", "u": "numbers", "f": "numbers", "M": "dates"}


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


@dataclass
class PartReader:
    """Reads parts in turn, and holds each to the columns and types of those before it."""

    options: dict[str, Any]  # Of `read_table`.
    columns: list[str] = field(default_factory=list)
    _kinds: dict[str, tuple[str, str]] = field(default_factory=dict)  # And where each first showed.

    def __call__(self, part: Path) -> pd.DataFrame:
        labelled = {name: () for name, (kind, _) in self._kinds.items() if kind == "labels"}
        categories = labelled | self.options.get("categories", {})
        frame = read_table(part, **self.options | {"categories": categories})
        self.columns = self.columns or list(frame)
        if odd := [repr(name) for name in sorted(set(frame) ^ set(self.columns))]:
            raise ValueError(f"{part.name} and the parts before it do not share {listed(odd, 3)}.")
        for name, values in frame.items():
            if values.notna().any():
                self._check_kind(part, str(name), values)
        return frame

    def _check_kind(self, part: Path, name: str, values: pd.Series) -> None:
        kind = _KINDS.get(values.dtype.kind, "labels")
        if zone := getattr(values.dtype, "tz", None):
            kind += f" in the zone {zone}"
        first, where = self._kinds.setdefault(name, (kind, part.name))
        if kind != first:
            raise ValueError(
                f"Column {name!r} holds {first} in {where}, but {kind} in {part.name}. Mend that, "
                "or pass the column as --categorical, --numeric or --drop."
            )


def _by_number(name: str) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
