"""The simulated models of Zheng, Lin and Huang. Each function returns `(x, y)`."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtr

NOISE = 0.25  # The paper's "N(0, 0.25)" is a standard deviation, so also the lowest possible RMSE.

MODELS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "I": lambda x1, x2: 0.5 * x1 + x2,
    "II": lambda x1, x2: np.hypot(x1, x2) * np.log(np.hypot(x1, x2)),
    "III": lambda x1, x2: (x1 + x2) ** 2 * expit(-x1),
    "IV": lambda x1, x2: np.sin(np.pi * (x1 + x2) / 10) + x1**2,
}


def _mixture(rng: np.random.Generator, n: int, p: int) -> np.ndarray:
    centre = rng.choice([-2.0, 0.0, 2.0], size=(n, 1), p=[0.25, 0.5, 0.25])
    return np.where(centre == 0, rng.uniform(-2, 2, (n, p)), centre + rng.normal(size=(n, p)))


SETTINGS: dict[str, Callable[[np.random.Generator, int, int], np.ndarray]] = {
    "i": lambda rng, n, p: rng.uniform(-2, 2, (n, p)),
    "ii": lambda rng, n, p: rng.normal(size=(n, p)),
    "iii": _mixture,
    "iv": lambda rng, n, p: np.sqrt(0.5) * (rng.normal(size=(n, 1)) + rng.normal(size=(n, p))),
}


def make_simulation(
    model: str = "I", setting: str = "i", *, n: int = 6000, p: int = 10, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Model "I" to "IV" of section 7.1, with predictors drawn under setting "i" to "iv"."""
    if model not in MODELS:
        raise ValueError(f"`model` must be one of {list(MODELS)}. Received: {model!r}")
    if setting not in SETTINGS:
        raise ValueError(f"`setting` must be one of {list(SETTINGS)}. Received: {setting!r}")
    _check_width(p)
    rng = np.random.default_rng(seed)
    x = SETTINGS[setting](rng, n, p)
    return x, MODELS[model](x[:, 0], x[:, 1]) + NOISE * rng.normal(size=n)


def make_signed_log(*, n: int = 4000, p: int = 10, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Model (2.10), with the link sin(pi t / 2) that the paper's figures use.

    The seed also draws the two directions, so take training and test rows from one call.
    """
    _check_width(p)
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(p, 2))
    x = rng.normal(size=(n, p))
    links = np.sin(np.pi / 2 * x @ (directions / np.linalg.norm(directions, axis=0)))
    noise = NOISE * rng.normal(size=(n, 2))
    return x, np.sign(2 * links[:, 0] + noise[:, 0]) * np.log(np.abs(links[:, 1] + 5 + noise[:, 1]))


def make_heteroscedastic(
    *, n: int = 8000, p: int = 10, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Model (7.1): Y = Phi(X1) + Phi(X2) e. X1 sets the mean of Y and X2 its spread."""
    _check_width(p)
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, ndtr(x[:, 0]) + ndtr(x[:, 1]) * rng.normal(size=n)


def _check_width(p: int) -> None:
    if p < 2:
        raise ValueError(f"`p` must be at least 2. Received: {p}")
