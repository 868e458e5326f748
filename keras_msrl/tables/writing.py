"""From a DataFrame to a file, whole or not at all."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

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
    write_parts([frame], path)


def write_parts(frames: Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """`write_table` of one or more frames with the same columns, holding one at a time."""
    ending = check_output_format(path)
    with atomic_path(path) as temporary:
        if ending == ".parquet":
            _write_parquet(iter(frames), temporary)
            return
        for at, frame in enumerate(frames):
            # RFC 4180's line end also makes every version of Python quote a lone carriage return.
            layout = {"sep": _SEPARATORS[ending], "index": False, "lineterminator": "\r\n"}
            _disarmed(frame).to_csv(temporary, mode="a", header=not at, **layout)


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    first = pa.Table.from_pandas(next(frames), preserve_index=False)
    # A column of text that is blank in the first frame has no type yet.
    fields = [own.with_type(pa.string()) if own.type == pa.null() else own for own in first.schema]
    schema = pa.schema(fields, first.schema.metadata)
    with pq.ParquetWriter(path, schema) as writer:
        writer.write_table(first.cast(schema))
        for frame in frames:
            writer.write_table(pa.Table.from_pandas(frame, schema, preserve_index=False))


def _disarmed(frame: pd.DataFrame) -> pd.DataFrame:
    inert = frame.rename(columns=_inert)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "OUST":
            cells = [_inert(cell) for cell in column.tolist()]
            inert.isetitem(position, pd.array(cells, dtype=object))
    return inert


def _inert(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell
