"""Tasks with a known mutual information that belong to no published suite."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma, entr, gammaln, ndtr, softmax

type Draw = Callable[[np.random.Generator, int], tuple[Any, ...]]
type Function = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Task:
    """`draw` gives x and y, and for conditional information z."""

    draw: Draw
    truth: Callable[[], float]


def normal_nats(correlation: float) -> float:
    return -np.log1p(-(correlation**2)) / 2


def pairs(count: int, correlation: float, width: int = 0, warp: Function = np.asarray) -> Task:
    """Normal pairs among `width` columns. An invertible `warp` of each side changes nothing."""

    def draw(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
        x, noise = rng.normal(size=(2, n, width or count))
        weights = correlation * (np.arange(x.shape[1]) < count)
        return warp(x), warp(weights * x + np.sqrt(1 - weights**2) * noise)

    return Task(draw, lambda: count * normal_nats(correlation))


def rotated(x: np.ndarray, seed: int = 0) -> np.ndarray:
    return x @ np.linalg.qr(np.random.default_rng(seed).normal(size=(x.shape[1],) * 2))[0]


def turned(task: Task) -> Task:
    """Each side has a rotation of its own."""

    def draw(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
        return tuple(rotated(side, seed) for seed, side in enumerate(task.draw(rng, n)))

    return Task(draw, task.truth)


def sheared(x: np.ndarray) -> np.ndarray:
    first, second = np.hsplit(x, 2)
    return np.hstack([first + np.sin(1.5 * second) + second[:, ::-1] ** 2 / 2, second])


def regression(width: int, mean: Function, spread: Function, uniform: bool = False) -> Task:
    """y is normal given x, so its entropy given x is exact, and its own comes from a fine grid."""

    def inputs(rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.random((n, width)) if uniform else rng.normal(size=(n, width))

    def draw(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
        x = inputs(rng, n)
        return x, mean(x.T) + spread(x.T) * rng.normal(size=n)

    @cache
    def truth() -> float:
        x = inputs(np.random.default_rng(0), 100_000).T
        centres, spreads = np.broadcast_arrays(mean(x), spread(x))
        edges = np.linspace(min(centres - 5 * spreads), max(centres + 5 * spreads), 801)
        shares = np.diff([ndtr((edge - centres) / spreads).mean() for edge in edges])
        given_x = np.mean(np.log(2 * np.pi * np.e * spreads**2)) / 2
        return entr(shares).sum() + np.log(edges[1] - edges[0]) - given_x

    return Task(draw, truth)


def repeated(task: Task, count: int) -> Task:
    def draw(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
        sides = zip(*(task.draw(rng, n) for _ in range(count)), strict=True)
        return tuple(np.column_stack(side) for side in sides)

    return Task(draw, lambda: count * task.truth())


def student(width: int, freedom: int, correlation: float = 0.0) -> Task:
    def draw(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
        scale = np.sqrt(rng.chisquare(freedom, (n, 1)) / freedom)
        return tuple(side / scale for side in pairs(width, correlation).draw(rng, n))

    def entropy(dim: int) -> float:  # Less a term linear in `dim`, which cancels.
        half, base = (freedom + dim) / 2, freedom / 2
        return gammaln(base) - gammaln(half) + half * (digamma(half) - digamma(base))

    shared_scale = 2 * entropy(width) - entropy(2 * width)
    return Task(draw, lambda: shared_scale + width * normal_nats(correlation))


def classes(width: int, logits: Function) -> Task:
    def draw(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
        x = rng.normal(size=(n, width))
        scores = logits(x)
        return x, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1).astype(str)

    @cache
    def truth() -> float:
        chances = softmax(logits(np.random.default_rng(0).normal(size=(200_000, width))), axis=1)
        return entr(chances.mean(axis=0)).sum() - entr(chances).sum(axis=1).mean()

    return Task(draw, truth)


def noisy_labels(count: int, n_labels: int, kept: float) -> Task:
    def draw(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
        x, other = rng.integers(n_labels, size=(2, n, count))
        return x.astype(str), np.where(rng.random(x.shape) < kept, x, other).astype(str)

    chances = (1 - kept) / n_labels + kept * (np.arange(n_labels) == 0)
    return Task(draw, lambda: count * (np.log(n_labels) - entr(chances).sum()))


def mixed_table() -> Task:
    """A town's level plus a number, beside three irrelevant columns, some with gaps."""
    levels = np.random.default_rng(0).normal(size=12)

    def town_of(x: np.ndarray) -> np.ndarray:
        return (12 * ndtr(x)).astype(int)

    hidden = regression(5, lambda x: levels[town_of(x[0])] + x[1] * (x[2] < 0.8), lambda x: 0.7)

    def draw(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
        x, y = hidden.draw(rng, n)
        columns = {"town": town_of(x[:, 0]).astype(str), "flag": x[:, 3] > 0}
        columns |= {"size": np.where(x[:, 2] < 0.8, x[:, 1], np.nan)}
        return pd.DataFrame(columns | {"other": np.where(x[:, 4] < 1, x[:, 4], np.nan)}), y

    return Task(draw, hidden.truth)


def _friedman(x: np.ndarray) -> np.ndarray:
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def _signs(x: np.ndarray) -> np.ndarray:
    return 1.5 * np.sign(x[:, :3].prod(axis=1, keepdims=True)) * [1, -1]


_SQUARE = regression(1, lambda x: x[0] ** 2, lambda x: 1.0)
HETEROSCEDASTIC = regression(2, lambda x: ndtr(x[0]), lambda x: ndtr(x[1]))  # Model (7.1).
TASKS = {
    "16 normal pairs": pairs(16, 0.5),
    "The same, rotated": turned(pairs(16, 0.5)),
    "3 pairs in 6 x 6, sheared": pairs(3, 0.7, 6, sheared),
    "One pair, in 4 copies a side": pairs(1, 0.8, warp=lambda x: np.hstack([x, -x, x**3, 2 * x])),
    "8 pairs with y = x^2 + e": repeated(_SQUARE, 8),
    "3 triples with y = x1 x2 + e": repeated(regression(2, lambda x: x[0] * x[1], lambda x: 1), 3),
    "Student t, 10 x 10": student(10, 4),
    "Student t, 4 correlated pairs": student(4, 3, 0.6),
    "Friedman's function, 10 columns": regression(10, _friedman, lambda x: 1.0, uniform=True),
    "A sine of the sum of 10": regression(10, lambda x: np.sin(x.sum(axis=0) / 1.6), lambda x: 0.4),
    "A product, in 20 columns": regression(20, lambda x: x[0] * x[1], lambda x: 0.5),
    "Mean and spread, in 10 columns": regression(10, lambda x: x[0], lambda x: np.exp(x[1] / 2)),
    "A sum of 100": regression(100, lambda x: x.sum(axis=0), lambda x: 6.0),
    "The length of 8": regression(8, lambda x: np.linalg.norm(x, axis=0), lambda x: 0.3),
    "10 classes from 10 columns": classes(10, lambda x: 2 * rotated(x)),
    "A class from 3 signs in 6": classes(6, _signs),
    "4 noisy labels a side": noisy_labels(4, 5, 0.6),
    "A table with text and gaps": mixed_table(),
}


def confounded(task: Task, width: int, of_x: Function, of_y: Function) -> Task:
    """z shifts both sides, which changes nothing given z."""

    def draw(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
        (x, y), z = task.draw(rng, n), rng.normal(size=(n, width))
        return (np.transpose(x) + of_x(z.T)).T, (np.transpose(y) + of_y(z.T)).T, z

    return Task(draw, task.truth)


def _turning(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    x, noise, z = rng.normal(size=(3, n))
    return x, np.sign(z) * x + noise, z


def _spreading(correlation: float) -> Task:
    def draw(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
        (x, y), z = pairs(1, correlation).draw(rng, n), rng.normal(size=(n, 2))
        return x * np.exp(z[:, :1] / 2), np.exp(y * (0.3 + z[:, :1] ** 2 / 4) + z[:, 1:]), z

    return Task(draw, lambda: normal_nats(correlation))


def _by_labels(kept: float) -> Task:
    labels = noisy_labels(1, 3, kept)

    def draw(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
        z = rng.normal(size=(n, 2))
        shift = 3 * (z[:, :1] * z[:, 1:] + rng.normal(size=(2, n, 1)) > 0)
        return *((np.array(labels.draw(rng, n), int) + shift).astype(str)), z

    return Task(draw, labels.truth)


def _given(task: Task) -> dict[str, Task]:
    return {
        "z of 5, linear": confounded(task, 5, lambda z: z.sum(axis=0), lambda z: z[0] - 2 * z[1]),
        "z of 1, waves": confounded(
            task, 1, lambda z: 3 * np.sin(3 * z[0]), lambda z: 3 * np.sin(3 * z[0]) + z[0] ** 2
        ),
        "z of 3, products": confounded(
            task, 3, lambda z: 2 * z[0] * z[1], lambda z: 2 * z[0] * z[1] + 2 * np.tanh(z[2])
        ),
        "z of 10, two squares": confounded(
            task, 10, lambda z: z[0] ** 2 + abs(z[1]), lambda z: z[0] ** 2 - np.cos(2 * z[1])
        ),
    }


NULL_TASKS = _given(pairs(1, 0.0)) | {"z sets spreads": _spreading(0), "Labels": _by_labels(0)}
CONDITIONAL_TASKS = {
    **{f"A normal pair; {name}": task for name, task in _given(pairs(1, 0.6)).items()},
    **{f"y = x^2 + e; {name}": task for name, task in list(_given(_SQUARE).items())[1:3]},
    "3 normal pairs; z of 5, linear": _given(pairs(3, 0.5))["z of 5, linear"],
    "z turns the sign of the effect": Task(_turning, lambda: np.log(2) / 2),
    "z sets spreads": _spreading(0.6),
    "Labels": _by_labels(0.5),
    **{f"No link; {name}": task for name, task in list(NULL_TASKS.items())[1:3]},
}


def hidden_columns(rng: np.random.Generator, n: int, as_class: bool) -> tuple[Any, Any]:
    """Columns 0 to 4 matter, the last two only together. Noisy copies and 90 of noise follow."""
    true = rng.normal(size=(n, 5))
    copies = true + 0.5 * rng.normal(size=true.shape)
    y = true[:, 0] + np.sin(2 * true[:, 1]) + true[:, 2] ** 2 / 2 + np.sign(true[:, 3] * true[:, 4])
    y += rng.normal(size=n)
    return np.hstack([true, copies, rng.normal(size=(n, 90))]), y > 0.5 if as_class else y


def two_responses(*, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 10))
    means = np.column_stack([x[:, 0] + x[:, 1], np.sin(x[:, 2]) + np.abs(x[:, 3])])
    return x, means + 0.5 * rng.normal(size=means.shape)
