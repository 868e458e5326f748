"""The networks' defaults, which follow from the size and shape of the data."""

from collections.abc import Sequence

import numpy as np

from keras_msrl.data.references import Reference
from keras_msrl.layers.architecture import Architecture

SPARSITY = 0.05  # The input penalty at 4,000 rows. It falls as sampling noise does.
MAX_JITTER = 0.25
NOISE_GAIN = 24
SMALL_ROWS = 2000  # Below this, members and steps are cheap.
DEEP_ROWS = 8000  # From here on the representer is deep.
LIGHT_PUSH = 0.01
MAX_EMBEDDED = 32
ROWS_TO_EMBED = 10
MIN_CHOSEN = 128


def is_mapped(reference: Reference) -> bool:
    """Whether its coordinates are independent, so that a map after training can reach it."""
    return reference in ("uniform", "gaussian")


def architecture(
    rows: int,
    width: int,
    dim: int,
    reference: Reference,
    hidden: Sequence[int] | None = None,
    members: int | None = None,
    embeddings: bool | None = None,
) -> Architecture:
    """For `width` features. The last three are the user's, where given."""
    own = Architecture(
        list(hidden_sizes(rows) if hidden is None else hidden),
        members or member_count(rows, reference),
        pieces=mixture_pieces(rows, dim) if is_mapped(reference) else 0,
    )
    if embeddings is not False:
        most = max(MIN_CHOSEN, _power_of_two(rows))
        own.is_scaled, own.chosen = True, most if width > most else 0
        if embeddings or rows >= ROWS_TO_EMBED * width:
            own.embedded = min(width, MAX_EMBEDDED)
    return own


def hidden_sizes(rows: int) -> tuple[int, ...]:
    return (64, 64, 64) if rows < DEEP_ROWS else (64,) * 4


def member_count(rows: int, reference: Reference) -> int:
    if reference is not None and not is_mapped(reference):
        return 1  # The mean of members that each follow a reference does not follow it.
    return 8 if rows < SMALL_ROWS else 4 if rows < DEEP_ROWS else 5


def mixture_pieces(rows: int, dim: int) -> int:
    """Each needs rows enough for its covariance."""
    return (
        1 if dim == 1 else min(_power_of_two(rows // (40 + 4 * dim**2)), 8 * 2 ** min(dim - 1, 3))
    )


def critic_sizes(dim: int, reference: Reference) -> tuple[int, ...]:
    """A narrow push-forward critic misses dependence among more than two coordinates."""
    must_push = reference is not None and not is_mapped(reference)
    return (64, 64) if must_push and dim > 2 else (32, 32)


def reference_share(dim: int, is_followed_by_map: bool) -> float:
    """What lambda is multiplied by: 1 / dim, but no less than the information's own weight.

    A single coordinate is matched exactly by calibration, and a hard push would only fold it.
    """
    if is_followed_by_map:
        return LIGHT_PUSH
    return 1 / 8 if dim == 1 else 1 / min(dim, 4)


def input_penalties(features: np.ndarray, rows: int) -> np.ndarray:
    """The weight of each feature in the representer's group penalty.

    Noise is fitted through the part of a column that the other columns do not reproduce. A
    nearly redundant column has little such part, and is nearly exempt.
    """
    spread = features.std(axis=0, dtype=np.float64)
    own_share = np.ones(len(spread))
    if len(spread) <= min(len(features), 2048):
        standard = (features - features.mean(axis=0)) / np.maximum(spread, 1e-6)
        ridge = len(spread) / rows * np.eye(len(spread))
        own_share = 1 / np.diag(np.linalg.inv(standard.T @ standard / len(features) + ridge))
    exemption = own_share**3 / (own_share**3 + 0.16**3)
    return np.where(spread > 1e-6, exemption * spread, 1.0)


def sparsity(rows: int, classes: int, explained: float) -> float:
    """The more that a linear model leaves unexplained, the more noise there may be to fit."""
    # With more classes an input serves fewer rows, so the same penalty would cost useful ones.
    kind, doubt = 1 / min(max(classes - 1, 1), 3), max(2.5 * (1 - explained), 0.3)
    return SPARSITY * kind * doubt * min(4000 / rows, (4000 / rows) ** 0.5)


def margin_noise(penalty: float, loss: float, explained: float, classes: int) -> float:
    """In deviations of a feature: the noise that logistic regression's best penalty amounts to.

    It widens the margins between classes, so it fades where a linear model cannot part them.
    """
    return min(1.0, explained**2 * (NOISE_GAIN * penalty * (classes - 1) / max(loss, 1e-6)) ** 0.5)


def jitter_widths(features: np.ndarray, noise: float) -> np.ndarray:
    """At least half of the usual gap between a column's values, which still tells them apart."""
    gaps = [np.diff(np.unique(column)) for column in features.T]
    halves = [np.median(own) / 2 if len(own) else 0.0 for own in gaps]
    return np.maximum(
        np.minimum(halves, MAX_JITTER), noise * features.std(axis=0), dtype=np.float32
    )


def _power_of_two(most: int) -> int:
    """Few distinct sizes, so that fits can share a compiled loop."""
    return 1 << max(most.bit_length() - 1, 0)
