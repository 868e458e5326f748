"""From a DataFrame to a file, whole or not at all."""

import os
import re
from pathlib import Path

import pandas as pd

from keras_msrl._utils.files import atomic_path

_SEPARATORS = {".csv": ",", ".csv.gz": ",", ".tsv": "\t", ".tsv.gz": "\t"}
_FORMATS = (*_SEPARATORS, ".parquet")
# A spreadsheet runs what starts with one of these signs, unless it is a bare sign or number.
_FORMULA = re.compile(r"(?![-+][\d.]*\Z)(?:\s*[-+=@]|[\t\r])")


def check_output_format(path: str | os.PathLike[str]) -> str:
    """The ending that `write_table` would go by. Call it before slow work, to fail early."""
    name = Path(path).name
    for ending in _FORMATS:
        if name.lower().endswith(ending):
            return ending
    raise ValueError(f"{name}: the name of a written table must end in {', '.join(_FORMATS)}.")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 text or Parquet, without the index, replacing any file at `path`.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    ending = check_output_format(path)
    with atomic_path(path) as temporary:
        if ending == ".parquet":
            frame.to_parquet(temporary, index=False)
            return
        inert = frame.rename(columns=_inert)
        for position, (_, column) in enumerate(frame.items()):
            if column.dtype.kind in "OUST":
                cells = [_inert(cell) for cell in column.tolist()]
                inert.isetitem(position, pd.array(cells, dtype=object))
        # RFC 4180's line end also makes every version of Python quote a lone carriage return.
        inert.to_csv(temporary, sep=_SEPARATORS[ending], index=False, lineterminator="\r\n")


def _inert(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell
