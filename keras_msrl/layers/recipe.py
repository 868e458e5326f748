"""The networks' defaults, which follow from the size and shape of the data."""

import numpy as np

SPARSITY = 0.125  # The input penalty at 4,000 rows. It falls as sampling noise does.
MAX_JITTER = 0.25
DEEP_ROWS = 8000  # From here on the representer is deep.


def hidden_sizes(rows: int) -> tuple[int, ...]:
    return (64, 64) if rows < DEEP_ROWS else (112,) * 4


def critic_sizes(dim: int, has_reference: bool) -> tuple[int, ...]:
    """A narrow push-forward critic misses dependence among more than two coordinates."""
    return (64, 64) if has_reference and dim > 2 else (32, 32)


def reference_share(dim: int) -> float:
    """What lambda is multiplied by: 1 / dim, but no less than the information's own weight.

    A single coordinate is matched exactly by calibration, and a hard push would only fold it.
    """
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


def sparsity(rows: int, is_continuous: bool) -> float:
    # Classes cap the information, so the same penalty would cost them useful inputs.
    return SPARSITY * (1 if is_continuous else 1 / 3) * min(4000 / rows, (4000 / rows) ** 0.5)


def jitter_widths(features: np.ndarray) -> np.ndarray:
    """Half of the usual gap between a column's values: noise that still tells them apart."""
    gaps = [np.diff(np.unique(column)) for column in features.T]
    halves = [np.median(own) / 2 if len(own) else 0.0 for own in gaps]
    return np.minimum(halves, MAX_JITTER, dtype=np.float32)
