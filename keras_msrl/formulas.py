"""The networks' arithmetic, written once for training, for NumPy inference and for export.

`xp` is a namespace with NumPy's function names: `numpy`, `keras.ops` or the exporter's.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

Tensor = Any
Namespace = Any

COMPONENTS = 4  # Logistic components in the density critic of one column.
MIXTURE_WIDTH = 3 * COMPONENTS + 2


def perceptron_shapes(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """A linear shortcut from input to output, then each layer's kernel and bias."""
    layers = [shape for a, b in pairwise(sizes) for shape in ((a, b), (b,))]
    return [(sizes[0], sizes[-1]), *layers]


def perceptron(xp: Namespace, weights: Sequence[Tensor], inputs: Tensor) -> Tensor:
    shortcut, *hidden_layers, last_kernel, last_bias = weights
    hidden = inputs
    for kernel, bias in zip(hidden_layers[::2], hidden_layers[1::2], strict=True):
        hidden = silu(xp, xp.matmul(hidden, kernel) + bias)
    return xp.matmul(hidden, last_kernel) + last_bias + xp.matmul(inputs, shortcut)


def represent(xp: Namespace, weights: Sequence[Tensor], features: Tensor) -> Tensor:
    """The default representer. The bent copy resolves the crowded middle of a skewed column."""
    return perceptron(xp, weights, xp.concatenate([features, xp.tanh(2 * features)], axis=1))


def class_scores(xp: Namespace, weights: Sequence[Tensor], inputs: Tensor) -> Tensor:
    """The K critics D_k of (5.1) as one operation. No weight serves two classes."""
    shortcut, kernel, bias, output_weights, output_bias = weights
    hidden = silu(xp, xp.matmul(inputs, kernel) + bias)
    by_class = xp.reshape(hidden, (-1, *output_weights.shape))
    return xp.sum(by_class * output_weights, axis=1) + output_bias + xp.matmul(inputs, shortcut)


def mixture(xp: Namespace, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Logits, locations and inverse scales of a logistic mixture, from (n, MIXTURE_WIDTH).

    The components share a location and a scale, and start apart so that they can specialise.
    """
    k = COMPONENTS
    logits, offsets, log_scales, location, log_scale = xp.split(
        outputs, [k, 2 * k, 3 * k, 3 * k + 1], axis=-1
    )
    locations = location + 0.3 * offsets + np.linspace(-0.3, 0.3, k, dtype=np.float32)
    return logits, locations, xp.exp(-xp.clip(log_scale + log_scales - 0.7, -6.0, 3.0))


def onto_sphere(xp: Namespace, points: Tensor) -> Tensor:
    # The guard keeps the gradient finite at the origin.
    return points / xp.sqrt(xp.sum(points * points, axis=1, keepdims=True) + 1e-12)


def silu(xp: Namespace, values: Tensor) -> Tensor:
    half = 0.5 * values
    return half + half * xp.tanh(half)


def softmax(xp: Namespace, logits: Tensor) -> Tensor:
    odds = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)
