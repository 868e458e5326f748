"""Data for the TSP benchmark. The tasks are from Czyz et al., "Beyond Normal"."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

type Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Task:
    draw: Callable[[np.random.Generator, int], Pair]
    information: float


def normal(covariance: np.ndarray) -> Task:
    width = len(covariance) // 2

    def draw(rng: np.random.Generator, n_rows: int) -> Pair:
        joint = rng.normal(size=(n_rows, 2 * width)) @ np.linalg.cholesky(covariance).T
        return joint[:, :width], joint[:, width:]

    blocks = covariance[:width, :width], covariance[width:, width:], covariance
    x, y, joint = (np.linalg.slogdet(block)[1] for block in blocks)
    return Task(draw, (x + y - joint) / 2)


def correlated_pairs(width: int, n_pairs: int, correlation: float) -> Task:
    between = np.diag(correlation * (np.arange(width) < n_pairs))
    return normal(np.block([[np.eye(width), between], [between, np.eye(width)]]))


def additive_uniform(reach: float) -> Task:
    def draw(rng: np.random.Generator, n_rows: int) -> Pair:
        x = rng.random((n_rows, 1))
        return x, x + rng.uniform(-reach, reach, x.shape)

    return Task(draw, reach - np.log(2 * reach) if reach <= 0.5 else 1 / (4 * reach))


def cauchy(width: int) -> Task:
    def draw(rng: np.random.Generator, n_rows: int) -> Pair:
        joint = rng.normal(size=(n_rows, 2 * width)) / np.abs(rng.normal(size=(n_rows, 1)))
        return joint[:, :width], joint[:, width:]

    def entropy(dim: int) -> float:  # Less a term linear in `dim`, which cancels.
        half = (1 + dim) / 2
        return gammaln(0.5) - gammaln(half) + half * (digamma(half) - digamma(0.5))

    return Task(draw, 2 * entropy(width) - entropy(2 * width))


TASKS = {
    "Bivariate normal, correlation 0.75": correlated_pairs(1, 1, 0.75),
    "X ~ U(0, 1), Y = X + U(-0.1, 0.1)": additive_uniform(0.1),
    "X ~ U(0, 1), Y = X + U(-0.75, 0.75)": additive_uniform(0.75),
    "Student t, 1 degree of freedom, 1 x 1": cauchy(1),
    "Student t, 1 degree of freedom, 2 x 2": cauchy(2),
    "Normal 2 x 2, all correlations 0.5": normal((np.eye(4) + 1) / 2),
    "Normal 2 x 2, two pairs correlated 0.8": correlated_pairs(2, 2, 0.8),
    "The same two pairs inside 3 x 3": correlated_pairs(3, 2, 0.8),
    "The same two pairs inside 5 x 5": correlated_pairs(5, 2, 0.8),
}


def independent(rng: np.random.Generator, n_rows: int, p: int, q: int, tied: bool) -> Pair:
    x, y = rng.normal(size=(n_rows, p)), rng.normal(size=(n_rows, q))
    return (x.round(1), y.round()) if tied else (x, y)


def line(rng: np.random.Generator, n_rows: int, noise: float = 2.5) -> Pair:
    x = rng.uniform(-1, 1, (n_rows, 1))
    return x, x + noise * rng.normal(size=x.shape)


def sine(rng: np.random.Generator, n_rows: int, noise: float = 1.5) -> Pair:
    x = rng.uniform(-1, 1, (n_rows, 1))
    return x, np.sin(3 * np.pi * x) + noise * rng.normal(size=x.shape)


def circle(rng: np.random.Generator, n_rows: int, noise: float = 0.3) -> Pair:
    angle = rng.uniform(0, 2 * np.pi, (n_rows, 1))
    x, y = np.array([np.cos(angle), np.sin(angle)]) + noise * rng.normal(size=(2, n_rows, 1))
    return x, y


def checkerboard(rng: np.random.Generator, n_rows: int, noise: float = 0.3) -> Pair:
    file = rng.integers(5, size=(n_rows, 1))
    rank = 2 * rng.integers(3 - file % 2) + file % 2
    blur = rng.random((2, n_rows, 1)) + noise * rng.normal(size=(2, n_rows, 1))
    return file + blur[0], rank + blur[1]


SHAPES: dict[str, Callable[..., Pair]] = {
    "Line": line,
    "Sine": sine,
    "Circle": circle,
    "Checkerboard": checkerboard,
}
