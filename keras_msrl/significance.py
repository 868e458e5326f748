"""Telling the user when held-out rows show no information."""

import warnings


class NothingFoundWarning(UserWarning):
    """Held-out rows show no information about the response."""


def is_nothing_found(information: float, rows: int) -> bool:
    # rows * information is a log likelihood ratio: by chance it passes 4 less than once in 50.
    return information <= max(0.02, 4 / rows)


def warn_if_nothing_found(information: float, rows: int) -> bool:
    nothing = bool(is_nothing_found(information, rows))
    if nothing:
        warnings.warn(
            f"Nothing was found: on {rows:,} held-out rows there is no information about the "
            f"response beyond chance ({max(0.0, information):.3f} nats).",
            NothingFoundWarning,
            stacklevel=3,
        )
    return nothing
