"""Telling the user when held-out rows show no information."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_quiet = ContextVar("is_quiet", default=False)


class NothingFoundWarning(UserWarning):
    """Held-out rows show no information about the response."""


@contextmanager
def verdict_withheld() -> Iterator[None]:
    """For fits that are part of a larger one. A warnings filter would silence every thread."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def is_nothing_found(information: float, rows: float) -> bool:
    # rows * information is a log likelihood ratio: by chance it passes 4 less than once in 50.
    return information <= 4 / rows


def warn_if_nothing_found(information: float, rows: float) -> bool:
    nothing = bool(is_nothing_found(information, rows))
    if nothing and not _is_quiet.get():
        warnings.warn(
            f"Nothing was found: on {rows:,.0f} held-out rows there is no information about the "
            f"response beyond chance ({max(0.0, information):.3f} nats).",
            NothingFoundWarning,
            stacklevel=3,
        )
    return nothing
