"""The principal axes of a table of features."""

from typing import NamedTuple

import numpy as np

MIN_VARIANCE = 1e-9


class Axes(NamedTuple):
    """Principal axes, the widest first."""

    centre: np.ndarray
    directions: np.ndarray  # (rank, features)
    variances: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Axes":
        centre = features.mean(axis=0, dtype=np.float64)
        scaled = (features - centre) / np.sqrt(len(features))
        is_wide = scaled.shape[1] > len(scaled)
        variances, vectors = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        order = np.flatnonzero(variances > MIN_VARIANCE)[::-1]
        variances, vectors = variances[order], vectors.T[order]
        directions = vectors @ scaled / np.sqrt(variances)[:, None] if is_wide else vectors
        return cls(centre, directions, variances)

    def on_features(self, kernel: np.ndarray, bias: np.ndarray | float = 0.0) -> np.ndarray:
        """A map of the axes' scores, as one of the features followed by a 1."""
        slopes = kernel @ self.directions
        return np.concatenate([slopes, bias - slopes @ self.centre[:, None]], axis=-1)
