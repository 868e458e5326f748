"""Small networks in NumPy, which finish training in the time that TensorFlow takes to start.

Axis 0 of every array holds separate networks, one for each fold of the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import prod

import numpy as np

HIDDEN = (48, 32, 32)
DIM = 10
BATCH = 160
RATE = 0.012
DECAY, SPARSITY = 14.0, 0.25  # Over the root of the number of rows.
CHECKS = 12
FOLDS = 5

# From the towers' outputs and their rows, to the gradient for each of what is to be maximised.
type Pulls = Callable[[list[np.ndarray], np.ndarray], list[np.ndarray]]


@dataclass(frozen=True)
class Tower:
    """Gates let it shut out columns, and a straight path leads past its hidden layers."""

    weights: list[np.ndarray]

    @classmethod
    def draw(cls, count: int, width: int, rng: np.random.Generator) -> "Tower":
        def normal(scale: float, *shape: int) -> np.ndarray:
            return scale * rng.standard_normal((count, *shape), np.float32)

        weights = [np.ones((count, 1, width), np.float32)]
        weights += [normal(0.02, width, DIM + 1), normal(0.02, HIDDEN[-1], DIM + 1)]
        for fan_in, size in zip((width, *HIDDEN), HIDDEN, strict=False):
            weights += [normal(0.7 / fan_in**0.5, fan_in, size), normal(0.3, 1, size)]
        return cls(weights)

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The outputs, and what `backward` needs."""
        gates, straight, last, *layers = self.weights
        trace = [inputs, hidden := inputs * gates]
        for kernel, bias in zip(layers[::2], layers[1::2], strict=True):
            half = hidden @ kernel + bias
            tanh = np.tanh(half)
            hidden = half + half * tanh  # SiLU of twice `half`.
            trace += [1 + tanh + half * (1 - tanh * tanh), hidden]
        return hidden @ last + trace[1] @ straight, trace

    def backward(self, trace: list[np.ndarray], pull: np.ndarray) -> list[np.ndarray]:
        """The gradient for each of `weights`, from that for the outputs."""
        _, straight, last, *layers = self.weights
        inner: list[np.ndarray] = []
        below = pull @ last.mT
        for at in reversed(range(len(HIDDEN))):
            below = below * trace[2 * at + 2]
            inner = [trace[2 * at + 1].mT @ below, below.sum(axis=1, keepdims=True), *inner]
            below = below @ layers[2 * at].mT
        of_gates = np.sum((below + pull @ straight.mT) * trace[0], axis=1, keepdims=True)
        return [of_gates, trace[1].mT @ pull, trace[-1].mT @ pull, *inner]


def train(
    sides: list[np.ndarray], folds: list[np.ndarray], pulls: Pulls, rng: np.random.Generator
) -> Iterator[list[Tower]]:
    """AdamW on the rows outside each fold. At each check, towers with the running mean weights."""
    size = sum(map(len, folds)) - max(map(len, folds))
    taught = np.array(
        [np.concatenate(folds[:at] + folds[at + 1 :])[:size] for at in range(len(folds))]
    )
    count, n_rows = taught.shape
    steps_a_check = int(np.clip(1.8 * n_rows**0.5, 20, 300))
    steps, batch = CHECKS * steps_a_check, min(BATCH, n_rows // 4)
    drawn = [Tower.draw(count, side.shape[1], rng) for side in sides]
    live = np.concatenate([weight.ravel() for tower in drawn for weight in tower.weights])
    average, momentum, energy = live.copy(), np.zeros_like(live), np.zeros_like(live)
    towers = _views(live, drawn)
    for step in range(1, steps + 1):
        rows = taught[:, rng.choice(n_rows, batch, replace=False)]
        passes = [tower.forward(side[rows]) for tower, side in zip(towers, sides, strict=True)]
        outputs, slopes = [own for own, _ in passes], []
        for tower, (_, trace), pull in zip(towers, passes, pulls(outputs, rows), strict=True):
            gates, *others = tower.backward(trace, pull)
            slopes += [gates - SPARSITY / n_rows**0.5 * np.sign(tower.weights[0]), *others]
        slope = np.concatenate([each.ravel() for each in slopes])
        momentum += 0.1 * (slope - momentum)
        energy += 0.01 * (slope * slope - energy)
        rate = RATE * min(1, step / 30) * (1 - 0.9 * step / steps)
        direction = momentum / (np.sqrt(energy / (1 - 0.99**step)) + 1e-8)
        live += rate * (direction - DECAY / n_rows**0.5 * live)
        average += 3 / steps_a_check * (live - average)
        if step % steps_a_check == 0:
            yield _views(average.copy(), drawn)


def _views(flat: np.ndarray, like: list[Tower]) -> list[Tower]:
    sizes = [prod(weight.shape) for tower in like for weight in tower.weights]
    parts = iter(np.split(flat, list(accumulate(sizes))))
    return [Tower([next(parts).reshape(own.shape) for own in tower.weights]) for tower in like]
