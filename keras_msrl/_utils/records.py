"""Dataclasses of arrays to and from JSON. Reading builds registered classes only."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

_REGISTERED: dict[str, type] = {}
# Class labels that JSON has no type for: the type, its plain parts, and how those build it again.
_LABEL_TYPES: dict[str, tuple[type, Callable[[Any], list], Callable[..., Any]]] = {
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "period": (pd.Period, lambda v: [str(v.start_time), v.freqstr], pd.Period),
    "timestamp": (datetime, lambda v: [v.isoformat()], pd.Timestamp),
    "date": (date, lambda v: [v.isoformat()], date.fromisoformat),
    "duration": (timedelta, lambda v: [str(pd.Timedelta(v))], pd.Timedelta),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
}


def record[Class: type](cls: Class) -> Class:
    """Allow a dataclass in saved files. Its name and fields become part of the file format."""
    _REGISTERED[cls.__name__] = cls
    return cls


def dumps(value: Any) -> str:
    return json.dumps(value, default=_to_plain, separators=(",", ":"))


def loads(text: str | bytes, upgrades: Mapping[str, Callable[..., Any]] | None = None) -> Any:
    """`upgrades` build, by name, the records whose fields were different in an older file."""
    builders: dict[str, Callable[..., Any]] = {**_REGISTERED, **(upgrades or {})}
    return json.loads(text, object_hook=lambda plain: _from_plain(plain, builders))


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        kind = "U" if value.dtype.kind == "U" else value.dtype.name
        return {"$array": kind, "shape": value.shape, "values": value.ravel().tolist()}
    for tag, (kind, parts, _) in _LABEL_TYPES.items():
        if isinstance(value, kind):
            return {"$label": tag, "parts": parts(value)}
    name = type(value).__name__
    if not is_dataclass(value) or _REGISTERED.get(name) is not type(value):
        raise TypeError(f"A value of type {name} cannot be saved: {value!r}")
    return {"$record": name, **{field.name: getattr(value, field.name) for field in fields(value)}}


def _from_plain(plain: dict[str, Any], builders: Mapping[str, Callable[..., Any]]) -> Any:
    if "$array" in plain:
        return np.array(plain["values"], dtype=plain["$array"]).reshape(plain["shape"])
    if "$label" in plain:
        return _LABEL_TYPES[plain["$label"]][2](*plain["parts"])
    if "$record" in plain:
        return builders[plain.pop("$record")](**plain)
    return plain
