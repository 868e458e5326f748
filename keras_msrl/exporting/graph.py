"""The one graph of every export: a predictor, traced by TensorFlow."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import tensorflow as tf

from keras_msrl import __version__
from keras_msrl._utils import tf_private
from keras_msrl._utils.tensors import Tensor
from keras_msrl._utils.tf_namespace import xp, xp_float32
from keras_msrl.data.encoding import Column, Encoding, Values
from keras_msrl.data.schema import Schema
from keras_msrl.exporting.fusing import fused
from keras_msrl.exporting.outputs import Outputs
from keras_msrl.exporting.ports import Port, describe_ports, ports_of
from keras_msrl.exporting.single_precision import SplitEncoding, split


class ExportError(RuntimeError):
    """The model could not be written faithfully."""


@dataclass
class Graph:
    outputs: Outputs
    by_name: bool  # Whether named columns of numbers are inputs of their own, or one array.
    layer_names: Sequence[str] = ()  # Of a Keras model's representer, as are the tables.
    lookup_tables: Sequence[tf.lookup.StaticHashTable] = ()
    dtype: str = "float64"
    is_for_litert: bool = False  # Which has neither text nor float64 arithmetic.

    @property
    def schema(self) -> Schema:
        return self.outputs.predictor.schema

    @cached_property
    def ports(self) -> list[Port]:
        return ports_of(
            self.schema,
            by_name=self.by_name,
            reserved=self.outputs.names,
            dtype=self.dtype,
            takes_codes=self.is_for_litert,
        )

    @property
    def categories(self) -> dict[str, Column]:
        """The columns that a file turns from text into codes, by the name of their input."""
        return {p.name: p.column for p in self.ports if p.column and p.kind == "category"}

    @property
    def specs(self) -> dict[str, tf.TensorSpec]:
        return {p.name: tf.TensorSpec((None, *p.row_shape), p.dtype, p.name) for p in self.ports}

    @cached_property
    def traced(self) -> tf_private.Trace:
        """A function of the ports in order, with codes for categories."""

        def positional(*feed: Tensor) -> dict[str, Tensor]:
            encodings, values = zip(
                *(self._read(own, feed) for own in self.schema.encodings), strict=True
            )
            schema, predictor = (
                replace(self.schema, encodings=list(encodings)),
                self.outputs.predictor,
            )
            network = fused(predictor.network, schema.featured)
            predictor = replace(predictor, schema=schema, network=network)
            namespace = xp if self.dtype == "float64" else xp_float32
            outputs = replace(self.outputs, predictor=predictor).compute(namespace, values)
            graph = tf.compat.v1.get_default_graph()
            tf_private.strip_custom_gradients(graph)
            # Any table made earlier leaves an entry here, which freezing would warn of.
            graph.clear_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS)
            return outputs

        code_type = tf.int32 if self.is_for_litert else tf.int64
        dtypes = [code_type if port.kind == "category" else port.dtype for port in self.ports]
        return tf.function(positional, autograph=False).get_concrete_function(
            *(
                tf.TensorSpec((None, *port.row_shape), dtypes[at], f"input_{at}")
                for at, port in enumerate(self.ports)
            )
        )

    @cached_property
    def frozen(self) -> tuple[tf_private.Trace, list[str]]:
        """`traced` with its calls inlined and nothing left outside it, and its output names."""
        traced = self.traced
        # Only Keras layers make calls. A table's handle cannot become a constant.
        needs_freezing = self.layer_names and not self.lookup_tables
        frozen = tf_private.with_constant_weights(traced) if needs_freezing else traced
        return frozen, sorted(traced.structured_outputs)

    @property
    def operations(self) -> list[tf.Operation]:
        return list(tf_private.operations_of(self.traced.graph))

    def culprit(self, text: str) -> str:
        """The innermost layer in the first operation name that `text` holds."""
        for path in re.findall(r"(?:[\w.-]+/)+", text):
            for scope in reversed(path.split("/")):
                # Keras names a scope after its layer, with a counter on the end.
                for name in (scope.rpartition("_")[0], scope):
                    if name in self.layer_names:
                        return f"Layer {name!r}"
        return "The representer"

    def refusal(self, where: str, problem: str) -> ExportError:
        return ExportError(
            f'{self.culprit(where)} {problem}. Replace it, or export with format="tf_saved_model".'
        )

    def metadata(self) -> str:
        versions = {name: version(name) for name in ("keras", "tf2onnx")}
        versions |= {"keras-msrl": __version__, "tensorflow": tf.__version__}
        content = describe_ports(self.schema, self.ports) | self.outputs.metadata()
        return json.dumps(content | {"versions": versions}, default=_plain)

    def _read(self, encoding: Encoding, feed: Sequence[Tensor]) -> tuple[Encoding, Values]:
        """One input's values, in the file's precision, and the encoding that reads them."""
        own = [pair for pair in zip(self.ports, feed, strict=True) if pair[0].encoding is encoding]
        numbers = [values for port, values in own if port.kind != "category"]
        codes = [values for port, values in own if port.kind == "category"]

        def joined(parts: Sequence[Tensor]) -> Tensor:
            return parts[0] if own[0][0].column is None else tf.stack(parts, axis=1)

        if self.dtype == "float64" or all(values.dtype != tf.float64 for values in numbers):
            return encoding, Values(joined(numbers) if numbers else None, codes)
        pairs = [
            split(values, has_float64=not self.is_for_litert)
            if values.dtype == tf.float64
            else (values, tf.zeros_like(values))
            for values in numbers
        ]
        nearest, leftovers = map(joined, zip(*pairs, strict=True))
        return SplitEncoding.of(encoding, nearest, leftovers), Values(nearest, codes)


def _plain(label: Any) -> Any:
    """A class label that JSON has no type for, such as a date."""
    if isinstance(label, bytes):
        return label.decode()
    return label.item() if isinstance(label, np.generic) else str(label)
