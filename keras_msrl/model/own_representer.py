"""Suiting a schema to a user's representer: its inputs' names, widths and types, and scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_msrl._utils.keras_private import all_layers
from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends import backend
from keras_msrl.data.category_means import without_category_means
from keras_msrl.data.columns import Table
from keras_msrl.data.encoding import Column, Encoding
from keras_msrl.data.rows import Inputs
from keras_msrl.data.schema import Schema, split_by_column
from keras_msrl.layers.options import Options
from keras_msrl.model.keras_network import full_precision, represent
from keras_msrl.model.raw_inputs import needing_raw_values

EXACT_IN_FLOAT32 = 2**24
_TEXT_READERS = (keras.layers.StringLookup, keras.layers.TextVectorization, keras.layers.Hashing)

type Scaling = bool | Mapping[str, bool] | None


def arranged(x: Inputs, network: keras.Layer, condition_on: Sequence[int | str]) -> Inputs:
    """With the inputs that `network` declares, under its names for them, and any conditioned on."""
    declared = _declared(network)
    if x.packing == "single" and len(declared) > 1:
        x = split_by_column(x)
    if x.packing == "list" and len(declared) == len(x.tables):
        names = {
            old: old if new.startswith(("input_layer", "keras_tensor")) else new
            for old, new in zip(x.tables, declared, strict=True)
        }
        tables = {names[old]: table for old, table in x.tables.items()}
        return replace(x, tables=tables, flat=frozenset(names[old] for old in x.flat))
    if x.packing == "dict" and (len(declared) > 1 or set(declared) <= set(x.tables)) and declared:
        if missing := [name for name in declared if name not in x.tables]:
            raise ValueError(
                f"`representer` takes the inputs {missing}, but `x` has only {list(x.tables)}."
            )
        wanted = (*declared, *condition_on)
        return replace(x, tables={name: x.tables[name] for name in x.tables if name in wanted})
    return x


def suited(schema: Schema, x: Inputs, network: keras.Layer, options: Options) -> Schema:
    """This builds `network`."""
    reads_text = any(isinstance(layer, _TEXT_READERS) for layer in all_layers(network))
    specs = _specs(schema, network)
    schema = replace(
        schema, encodings=[_shaped(e, specs.get(e.name), reads_text) for e in schema.encodings]
    )
    few = schema.select(x.take(slice(2))).gathered()
    example = {e.name: e.encode(few.tables[e.name])[0] for e in schema.featured}
    if (shape := tuple(_outputs(network, schema, example).shape[1:])) != (options.dim,):
        raise ValueError(
            f"`representer` must give dim={options.dim} values per row. Received: {shape}"
        )
    sources = {
        each.name: keras.Input(each.feature_shape, dtype=each.dtype) for each in schema.featured
    }
    with full_precision(network):
        raw = needing_raw_values(network, schema.pack(sources), sources)
    schema = with_scaling(schema, options.scale_inputs, raw)
    schema = replace(schema, encodings=[_exact(e, x.tables[e.name]) for e in schema.encodings])
    _refuse_rounded_ids(schema, network)
    return schema


def with_scaling(schema: Schema, scaling: Scaling, raw: set[str]) -> Schema:
    """`raw` names the inputs that stay unscaled unless `scaling` says otherwise."""
    names = [encoding.name for encoding in schema.encodings]
    if not isinstance(scaling, Mapping):
        scaling = {} if scaling is None else dict.fromkeys(names, scaling)
    if unknown := [name for name in scaling if name not in names]:
        raise ValueError(f"`scale_inputs` names {unknown}, but the inputs are {names}.")
    encodings = [
        each if scaling.get(each.name, each.name not in raw) else _unscaled(each)
        for each in schema.encodings
    ]
    return replace(schema, encodings=encodings)


def build(network: keras.Layer, schema: Schema) -> None:
    """Without data, on two blank rows."""
    blanks = {
        each.name: np.full(
            (2, *each.feature_shape), "" if each.dtype == "string" else 0, each.numpy_dtype
        )
        for each in schema.featured
    }
    _outputs(network, schema, blanks)


def _outputs(network: keras.Layer, schema: Schema, features: dict[str, np.ndarray]) -> Tensor:
    return represent(network, schema, {k: backend.as_tensor(v) for k, v in features.items()})


def lookup_tables(network: keras.Layer) -> list[Any]:
    tables = (getattr(layer, "lookup_table", None) for layer in all_layers(network))
    return [table for table in tables if hasattr(table, "resource_handle")]


def _declared(network: keras.Layer) -> dict[str, keras.KerasTensor]:
    """The inputs that a network states before it is called, by name, in their order."""
    first = next(iter(getattr(network, "layers", ())), None)
    if isinstance(network, keras.Function):
        inputs = network.input
    else:  # A `Sequential` has inputs once it is built, or if it begins with an `Input`.
        inputs = getattr(
            first if isinstance(first, keras.utils.FeatureSpace) else network, "inputs", []
        )
    if isinstance(inputs, Mapping):
        return dict(inputs)
    return {tensor.name: tensor for tensor in keras.tree.flatten(inputs)}


def _specs(schema: Schema, network: keras.Layer) -> dict[str, keras.KerasTensor]:
    declared, names = _declared(network), [encoding.name for encoding in schema.featured]
    if set(names) == set(declared):
        return declared
    if declared and len(names) != len(declared):
        raise ValueError(
            f"`representer` takes {len(declared)} inputs, but `x` has {len(names)}: {names}"
        )
    return dict(zip(names, declared.values(), strict=False))


def _shaped(encoding: Encoding, spec: keras.KerasTensor | None, reads_text: bool) -> Encoding:
    """With the type and the width that the network takes."""
    is_text = not encoding.numeric and not encoding.widths[1]
    if spec is not None and spec.dtype == "string" and not is_text:
        raise ValueError(
            f"`representer` takes text as `{encoding.name}`, which holds other values."
        )
    if is_text and (reads_text if spec is None else spec.dtype == "string"):
        columns = [Column(column.name, "text") for column in encoding.columns]
        return replace(_unscaled(encoding), columns=columns, dtype="string")
    if spec is not None and not keras.backend.is_float_dtype(spec.dtype):
        encoding = replace(_unscaled(encoding), dtype=spec.dtype, allows_gaps=False)
    elif spec is not None and spec.dtype == "float64":
        encoding = replace(encoding, dtype="float64")
    width = 1 if encoding.is_flat and encoding.numeric else None
    width = width if spec is None else (1, *spec.shape[1:])[-1]
    if width is None or not encoding.widths[0] or len(encoding.row_shape) > 1:
        return encoding
    # What the encoding adds of its own accord gives way to a width that the user has stated.
    plain = replace(without_category_means(encoding), flagged=[], coded=[], codes=[])
    for each in (encoding, plain, replace(plain, cycle_columns=[], cycle_periods=[])):
        if each.widths[0] == width:
            return each
    if spec is not None and len(spec.shape) > 2 and encoding.widths[0] == spec.shape[1]:
        return plain  # Keras adds the last axis.
    raise ValueError(
        f"`representer` takes {width} values per row of `{encoding.name}`, whose "
        f"{len(encoding.columns)} columns become {encoding.widths[0]} features. Give its input "
        "that width, or leave the width out, as `keras.Sequential` allows."
    )


def _unscaled(encoding: Encoding) -> Encoding:
    """Raw values take gaps only if training had some."""
    if not encoding.scaled:
        return encoding
    return replace(encoding, scaled=False, allows_gaps=encoding.allows_gaps and encoding.had_gaps)


def _exact(encoding: Encoding, table: Table) -> Encoding:
    """Raw integers stay integers where float32 would round them, as it would long ids."""
    if encoding.scaled or encoding.dtype != "float32" or encoding.widths[0] != table.shape[-1]:
        return encoding
    values = np.asarray(table)
    is_long = values.dtype.kind in "iu" and max(values.max(), -int(values.min())) > EXACT_IN_FLOAT32
    return replace(encoding, dtype="int64") if is_long else encoding


def _refuse_rounded_ids(schema: Schema, network: keras.Layer) -> None:
    readers = (keras.layers.IntegerLookup, keras.layers.Hashing, keras.layers.HashedCrossing)
    if not any(isinstance(layer, readers) for layer in all_layers(network)):
        return
    specs = _specs(schema, network)
    for each in schema.featured:
        if each.dtype == "int64" and each.name in specs and specs[each.name].dtype == "float32":
            raise ValueError(
                f"`{each.name}` holds integers beyond {EXACT_IN_FLOAT32:,}, which `representer` "
                'would round to float32. Begin it with `keras.Input(..., dtype="int64")`.'
            )
