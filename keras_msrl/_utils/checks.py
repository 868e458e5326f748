"""Checks of arguments, with errors that name them."""

import math
from collections.abc import Sequence
from numbers import Integral


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {list(choices)}. Received: {value!r}")


def check_count(name: str, value: object, *, least: int = 1, most: float = math.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"`{name}` must be an integer {span}. Received: {value!r}")
    return int(value)
