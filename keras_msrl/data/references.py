"""Reference distributions, as seeded banks of draws."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from keras_msrl._utils.tensors import Namespace, Tensor

type Sampler = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
type Reference = str | Sampler | None

BANK_SIZE = 2**14
_SAMPLERS: dict[str, Sampler] = {
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "sphere": lambda rng, shape: onto_sphere(np, rng.normal(size=shape)),
}
NAMES = tuple(_SAMPLERS)
SAVED = "saved sampler"  # Stands for a user's sampler in a saved file, which holds no code.

# Calibration matches the reference's quantiles at these levels, and its extremes.
LEVELS = ndtr(np.linspace(-3.2, 3.2, 47))


def onto_sphere(xp: Namespace, points: Tensor) -> Tensor:
    # The guard keeps the gradient finite at the origin.
    return points / xp.sqrt(xp.sum(points * points, axis=1, keepdims=True) + 1e-12)


def reference_name(reference: Reference) -> str | None:
    if reference is None or (isinstance(reference, str) and reference in (*NAMES, SAVED)):
        return reference
    if callable(reference):
        return SAVED
    raise ValueError(
        f"`reference` must be one of {list(NAMES)}, None, or a function `sampler(rng, shape)`. "
        f"Received: {reference!r}"
    )


def draw_reference(reference: Reference, n: int, dim: int, *, seed: int = 0) -> np.ndarray:
    """Draws of shape (n, dim) from a named reference, or from `sampler(rng, shape)`."""
    if not callable(reference) and reference_name(reference) not in NAMES:
        raise ValueError(f"There is no sampler for reference={reference!r}. Pass the function.")
    sampler = reference if callable(reference) else _SAMPLERS[str(reference)]
    draws = np.asarray(sampler(np.random.default_rng(seed), (n, dim)), dtype=np.float64)
    if draws.shape != (n, dim) or not np.isfinite(draws).all():
        raise ValueError(
            f"`reference(rng, shape)` must return finite values of shape {(n, dim)}. "
            f"Received shape: {draws.shape}"
        )
    return draws


def reference_bank(reference: Reference, dim: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws on the scale that the critics see, and each coordinate's quantiles on its own scale.

    Divergences do not change under a one-to-one map, so each coordinate is trained as a normal
    score, which has no edge to fall over. The sphere is only enlarged to unit variance.
    """
    draws = draw_reference(reference, BANK_SIZE, dim, seed=seed)
    quantiles = np.quantile(draws, [0, *LEVELS, 1], axis=0).T
    if (np.diff(quantiles, axis=1) <= 0).any():
        raise ValueError("The reference must be continuous, but its sampler repeats values.")
    if reference == "sphere":
        return draws * np.sqrt(dim), quantiles
    if reference == "uniform":
        quantiles = np.tile([0, *LEVELS, 1], (dim, 1))
    elif reference == "gaussian":
        quantiles = np.tile([-5, *ndtri(LEVELS), 5], (dim, 1))
    return ndtri((draws.argsort(axis=0).argsort(axis=0) + 0.5) / BANK_SIZE), quantiles
