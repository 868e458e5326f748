"""What is exported: the inputs, the computation and the metadata."""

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
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from keras_msrl import __version__
from keras_msrl.columns import Table
from keras_msrl.encoding import Column, Encoding
from keras_msrl.formulas import Namespace, Tensor
from keras_msrl.tf_namespace import xp

METADATA_KEY = "keras_msrl"
FORMAT_VERSION = 1
_RULES = {
    "number": "float64",
    "boolean": "float64, 0 or 1",
    "date": "float64, Unix seconds (UTC)",
    "category": 'string, "" for a gap; an unseen label counts as an average one',
}
_CUSTOM_GRADIENT = "_gradient_op_type"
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
        """Columns by input name. SavedModel takes ASCII identifiers only, and ignores case."""
        columns, names, taken = self.encoding.columns, {}, set()
        # Columns whose names can stay as they are choose first.
        for column in sorted(columns, key=lambda column: not _is_safe(column.name)):
            stem = column.name if _is_safe(column.name) else _identifier(column.name)
            name, count = stem, 1
            while name.lower() in taken or not _is_safe(name):
                count += 1
                name = f"{stem}_{count}"
            names[column.name] = name
            taken.add(name.lower())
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

        def positional(*values: Tensor) -> dict[str, Tensor]:
            outputs = self.compute(dict(zip(specs, values, strict=True)))
            # A custom gradient, such as tanh's, would cause a warning whenever the file is loaded.
            for operation in tf.compat.v1.get_default_graph().get_operations():
                if _CUSTOM_GRADIENT in operation.node_def.attr:
                    operation._clear_attr(_CUSTOM_GRADIENT)
            return outputs

        traced = tf.function(positional, autograph=False).get_concrete_function(
            *(
                tf.TensorSpec(spec.shape, spec.dtype, f"input_{i}")
                for i, spec in enumerate(specs.values())
            )
        )
        frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
        return frozen, sorted(traced.structured_outputs)

    @property
    def operations(self) -> list[Any]:
        """The `NodeDef` of every TensorFlow operation, those inside loops included."""
        definition = self.frozen[0].graph.as_graph_def()
        inner = [node for function in definition.library.function for node in function.node_def]
        return [*definition.node, *inner]

    def culprit(self, text: str) -> str:
        """The innermost layer in the first operation name that `text` holds."""
        for path in re.findall(r"(?:[\w.-]+/)+", text):
            for scope in reversed(path.split("/")):
                # Keras names a scope after its layer, with a counter on the end.
                for name in (scope.rpartition("_")[0], scope):
                    if name in self.layer_names:
                        return f"Layer {name!r}"
        return "The representer"

    def metadata(self) -> str:
        gaps = self.encoding.allows_gaps
        columns = [
            {"column": column.name, "input": name if self.by_column else "x", "kind": column.kind}
            | {"rule": _rule(column, gaps)}
            | ({"categories": column.labels} if column.kind == "category" else {})
            for name, column in self.inputs.items()
        ]
        layout = {
            "format_version": FORMAT_VERSION,
            "row_shape": None if self.by_column else self.encoding.row_shape,
            "allows_gaps": gaps,
            "columns": columns,
        }
        versions = {name: version(name) for name in ("keras", "tf2onnx")}
        versions |= {"keras-msrl": __version__, "tensorflow": tf.__version__}
        return json.dumps(layout | self.details | {"versions": versions}, default=_plain)


def _rule(column: Column, allows_gaps: bool) -> str:
    takes_nan = allows_gaps and column.kind != "category"
    return _RULES[column.kind] + (", NaN for a gap" if takes_nan else "")


def _plain(label: Any) -> Any:
    """A class label that JSON has no type for, such as a date."""
    if isinstance(label, bytes):
        return label.decode()
    return label.item() if isinstance(label, np.generic) else str(label)


def _identifier(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore")
    words = "_".join(re.findall("[A-Za-z0-9]+", plain.decode()))
    return words if words[:1].isalpha() else f"column_{words}".rstrip("_")


def _is_safe(name: str) -> bool:
    is_identifier = re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) is not None
    return is_identifier and not keyword.iskeyword(name) and name not in _RESERVED
