"""What is exported: the inputs, the computation, the metadata, and rows to check them on."""

import json
import keyword
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from keras_msrl import __version__
from keras_msrl.columns import Table
from keras_msrl.encoding import Column, Encoding
from keras_msrl.formulas import Namespace, Tensor
from keras_msrl.tf_namespace import xp

METADATA_KEY = "keras_msrl"
PROBE_ROWS = 32
UNSEEN = "a label that training never saw"
_RULES = {
    "number": "float64, NaN for a gap",
    "boolean": "float64, 0 or 1, NaN for a gap",
    "date": "float64, Unix seconds (UTC), NaN for a gap",
    "category": 'string, "" for a gap; an unseen label counts as an average one',
}
_RESERVED = ("representation", "prediction", "quantiles", "probabilities", "self")


class ExportError(RuntimeError):
    """The model could not be written faithfully."""


@dataclass
class Graph:
    encoding: Encoding
    outputs: Callable[[Namespace, Tensor, list[Tensor]], dict[str, Tensor]]  # Of numbers and codes.
    expected: Callable[[Table], dict[str, np.ndarray]]  # The same outputs, from the model itself.
    by_column: bool  # One input per column, or else the single array "x".
    details: dict[str, Any] = field(default_factory=dict)
    layer_names: Sequence[str] = ()

    @cached_property
    def inputs(self) -> dict[str, Column]:
        """Columns by input name. SavedModel takes ASCII identifiers only."""
        columns = self.encoding.columns
        names = {column.name: column.name for column in columns if _is_safe(column.name)}
        taken = set(names)
        for column in columns:
            if column.name not in names:
                stem, count = _identifier(column.name), 1
                name = stem
                while name in taken or not _is_safe(name):
                    count += 1
                    name = f"{stem}_{count}"
                names[column.name] = name
                taken.add(name)
        return {names[column.name]: column for column in columns}

    @property
    def category_inputs(self) -> dict[str, Column]:
        return {name: column for name, column in self.inputs.items() if column.kind == "category"}

    def specs(self, category_dtype: tf.DType) -> dict[str, tf.TensorSpec]:
        if not self.by_column:
            return {"x": tf.TensorSpec((None, *self.encoding.row_shape), tf.float64, "x")}
        return {
            name: tf.TensorSpec(
                (None,), category_dtype if column.kind == "category" else tf.float64, name
            )
            for name, column in self.inputs.items()
        }

    def compute(self, feed: dict[str, Tensor]) -> dict[str, Tensor]:
        """The outputs, from inputs whose categories are already codes."""
        if not self.by_column:
            return self.outputs(xp, feed["x"], [])
        categories = self.category_inputs
        numbers = [feed[name] for name in self.inputs if name not in categories]
        stacked = tf.stack(numbers, axis=1) if numbers else None
        return self.outputs(xp, stacked, [feed[name] for name in categories])

    @cached_property
    def frozen(self) -> tuple[Any, list[str]]:
        """`compute` on positional inputs with every weight as a constant, and its output names."""
        specs = self.specs(tf.int64)
        traced = tf.function(
            lambda *values: self.compute(dict(zip(specs, values, strict=True))), autograph=False
        ).get_concrete_function(
            *(
                tf.TensorSpec(spec.shape, spec.dtype, f"input_{i}")
                for i, spec in enumerate(specs.values())
            )
        )
        frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
        return frozen, sorted(traced.structured_outputs)

    def metadata(self) -> str:
        columns = [
            {"column": column.name, "input": name if self.by_column else "x", "kind": column.kind}
            | {"rule": _RULES[column.kind]}
            | ({"categories": column.labels} if column.kind == "category" else {})
            for name, column in self.inputs.items()
        ]
        versions = {name: version(name) for name in ("keras", "tf2onnx")}
        versions |= {"keras-msrl": __version__, "tensorflow": tf.__version__}
        return json.dumps({"columns": columns, **self.details, "versions": versions})

    def probe(self) -> tuple[Table, dict[str, np.ndarray]]:
        """Invented rows, for the model and for the file. No training row is kept to use."""
        encoding, rng = self.encoding, np.random.default_rng(0)
        shape = (PROBE_ROWS, *encoding.row_shape[:-1], len(encoding.numeric))
        if encoding.scaled:
            numbers = encoding.centre + encoding.spread * rng.normal(size=shape)
        else:  # These may be an embedding's indices, which must stay within its range.
            numbers = encoding.centre * rng.uniform(size=shape)
        for index, column in enumerate(encoding.numeric):
            if column.levels is not None or column.kind == "boolean":
                known = [0, 1] if column.levels is None else column.levels
                numbers[..., index] = rng.choice(known, shape[:-1])
            elif column.kind == "date":
                numbers[..., index] = np.round(numbers[..., index])
        if encoding.allows_gaps:
            numbers[rng.random(shape) < 0.05] = np.nan
        if len(encoding.row_shape) > 1:
            return numbers, {"x": numbers}
        feed, table, remaining = {}, {}, iter(numbers.T)
        for name, column in self.inputs.items():
            if column.kind == "category":
                feed[name] = rng.choice(np.array([*column.labels, "", UNSEEN], object), PROBE_ROWS)
            else:
                feed[name] = next(remaining).copy()
            is_date = column.kind == "date"
            table[column.name] = pd.to_datetime(feed[name], unit="s") if is_date else feed[name]
        return pd.DataFrame(table), feed if self.by_column else {"x": numbers}


def _identifier(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore")
    words = "_".join(re.findall("[A-Za-z0-9]+", plain.decode()))
    return words if words[:1].isalpha() else f"column_{words}".rstrip("_")


def _is_safe(name: str) -> bool:
    is_identifier = re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) is not None
    return is_identifier and not keyword.iskeyword(name) and name not in _RESERVED
