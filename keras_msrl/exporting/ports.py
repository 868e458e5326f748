"""What an exported file takes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from keras_msrl.data.encoding import Column, Encoding
from keras_msrl.data.schema import Schema
from keras_msrl.exporting.names import safe_names
from keras_msrl.exporting.single_precision import wide_columns

_RULES = {
    "boolean": ", 0 or 1",
    "date": ", Unix seconds (UTC)",
    "category": ', "" for a gap; an unseen label counts as an average one',
}
_CODE_RULE = ", the label's entry in `codes`, or else `unseen_code`"


@dataclass(frozen=True)
class Port:
    """One input of a file: a whole input of the model, or one of its columns."""

    name: str
    key: str  # What the user calls it.
    encoding: Encoding
    column: Column | None = None
    dtype: str = "float64"

    @property
    def row_shape(self) -> list[int]:
        return self.encoding.row_shape if self.column is None else []

    @property
    def kind(self) -> str:
        if self.column is not None:
            return self.column.kind
        return "text" if self.encoding.dtype == "string" else "number"


def ports_of(
    schema: Schema, *, by_name: bool, reserved: Collection[str], dtype: str, takes_codes: bool
) -> list[Port]:
    """A table goes by column if it has categories or, with `by_name`, if it has names."""
    ports = []
    for each in schema.encodings:
        if each.is_flat or each.categorical or (by_name and each.named):
            ports += [Port("", column.name, each, column) for column in each.columns]
        else:
            ports.append(Port("", each.name, each))
    keys = [port.key for port in ports]
    if len(set(keys)) < len(keys):
        keys = [
            f"{port.encoding.name}.{port.key}"
            if keys.count(port.key) > 1 and port.key != port.encoding.name
            else port.key
            for port in ports
        ]
    named = zip(ports, safe_names(keys, reserved), keys, strict=True)
    wide = {each.name: wide_columns(each) for each in schema.encodings}

    def dtype_of(port: Port) -> str:
        if port.kind in ("category", "text"):
            return "int32" if takes_codes and port.kind == "category" else "string"
        own = wide[port.encoding.name]
        return "float64" if (own if port.column is None else port.column.name in own) else dtype

    return [replace(port, name=name, key=key, dtype=dtype_of(port)) for port, name, key in named]


def describe_ports(schema: Schema, ports: list[Port]) -> dict[str, Any]:
    """The part of the metadata that says how to feed a file."""
    first = ports[0]
    is_one_array = schema.packing == "single" and first.column is None
    if is_one_array:
        entries = [_entry(replace(first, key=c.name, column=c)) for c in first.encoding.columns]
    else:
        entries = [_entry(port) for port in ports]
    version = 1 if schema.packing == "single" and first.kind != "text" else 2
    return {
        # The lowest version that can describe the file, so that a deployed kit goes on reading it.
        "format_version": 3
        if any(port.dtype in ("float32", "int32") for port in ports)
        else version,
        "row_shape": first.row_shape if is_one_array else None,
        "allows_gaps": all(encoding.allows_gaps for encoding in schema.encodings),
        "columns": entries,
    }


def _entry(port: Port) -> dict[str, Any]:
    allows_gaps = port.encoding.allows_gaps
    takes_nan = allows_gaps and port.kind not in ("category", "text")
    rule = _CODE_RULE if port.dtype == "int32" else _RULES.get(port.kind, "")
    entry: dict[str, Any] = {
        "column": port.key,
        "input": port.name,
        "kind": port.kind,
        "dtype": port.dtype,
        "rule": port.dtype + rule + (", NaN for a gap" if takes_nan else ""),
        "allows_gaps": allows_gaps,
    }
    if port.column is None:
        return entry | {"shape": port.row_shape}
    entry |= {"clock": port.column.clock} if port.column.clock else {}
    entry |= {"ignored": True} if port.column.is_ignored else {}
    if port.dtype == "int32":
        spellings, codes, unseen = port.column.lookup()
        entry |= {"codes": dict(zip(spellings, codes, strict=True)), "unseen_code": unseen}
        entry |= {"trimmed": port.column.is_trimmed}
    return entry | ({"categories": port.column.labels} if port.kind == "category" else {})
