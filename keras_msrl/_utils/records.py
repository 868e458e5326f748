"""Dataclasses of arrays to and from JSON. Reading builds registered classes only."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

_Class = TypeVar("_Class", bound=type)
_REGISTERED: dict[str, type] = {}


def record(cls: _Class) -> _Class:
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
    name = type(value).__name__
    if not is_dataclass(value) or _REGISTERED.get(name) is not type(value):
        raise TypeError(f"A value of type {name} cannot be saved: {value!r}")
    return {"$record": name, **{field.name: getattr(value, field.name) for field in fields(value)}}


def _from_plain(plain: dict[str, Any], builders: Mapping[str, Callable[..., Any]]) -> Any:
    if "$array" in plain:
        return np.array(plain["values"], dtype=plain["$array"]).reshape(plain["shape"])
    if "$record" in plain:
        return builders[plain.pop("$record")](**plain)
    return plain
