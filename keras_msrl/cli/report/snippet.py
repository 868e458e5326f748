"""Python that calls an exported ONNX file, written from that file's own description."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from keras_msrl._utils.own_files import METADATA_KEY
from keras_msrl.data.encoding import Encoding


def onnx_snippet(path: Path, encoding: Encoding) -> str:
    """Its row is invented: round numbers, and no label. User text goes in by `repr` only."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    metadata = json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
    digits = -np.floor(np.log10(encoding.spread)).astype(int)
    rounded = map(round, (encoding.centre * (encoding.gain > 0)).tolist(), digits.tolist())
    numbers = dict(zip((column.name for column in encoding.numeric), rounded, strict=True))
    names = [output.name for output in session.get_outputs()]
    lines = [
        "import numpy as np",
        "import onnxruntime",
        "",
        f"session = onnxruntime.InferenceSession({path.name!r})",
        'inputs = {  # One value for each row. A gap is np.nan, or "" among labels.',
        *(_input_line(column, numbers) for column in metadata["columns"]),
        "}",
        f"{', '.join(names)}{',' * (len(names) == 1)} = session.run({names!r}, inputs)",
        f"print({', '.join(names)})",
    ]
    if "classes" in metadata:
        lines.append(f"classes = {metadata['classes']!r}")
        lines.append("print([classes[best] for best in probabilities.argmax(axis=1)])")
    if "quantile_levels" in metadata:
        lines.append(f"# The quantiles' last axis is for the levels {metadata['quantile_levels']}.")
    return "\n".join(lines)


def _input_line(column: dict[str, Any], numbers: dict[str, float]) -> str:
    value = {"category": "", "boolean": 0.0}.get(column["kind"], numbers.get(column["column"]))
    notes = [repr(column["column"])] if column["column"] != column["input"] else []
    notes += [column["rule"]] if column["kind"] in ("boolean", "date") else []
    notes += ["one of its labels"] if column["kind"] == "category" else []
    comment = f"  # {': '.join(notes)}" if notes else ""
    return f"    {column['input']!r}: np.array([{value!r}]),{comment}"
