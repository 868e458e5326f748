"""The networks' arithmetic, written once for training, for NumPy inference and for export.

`xp` is a namespace with NumPy's function names: `numpy`, `keras.ops` or the exporter's. Inside
a network each of the n rows is a matrix column: narrow layers then vectorise along the batch,
which makes a training step about twice as fast on a CPU.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.introspect import opt_func_info
from scipy.special import expit

from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.references import onto_sphere

COMPONENTS = 4  # Logistic components in the density critic of one column.
MIXTURE_WIDTH = 3 * COMPONENTS + 3

# A mixture's outputs are each component's logit, offset and log scale, then a shared location
# and log scale, then a direct estimate of the mean. Products pick them out, because XLA is slow
# at the gradient of a slice.
_FIELDS = np.split(np.eye(MIXTURE_WIDTH, dtype=np.float32), COMPONENTS * np.arange(1, 4))
_SELECTORS = (_FIELDS[0] / 8, _FIELDS[1] / 4 + _FIELDS[3][0], (_FIELDS[2] + _FIELDS[3][1]) / 8)
MEAN_SELECTOR = _FIELDS[3][2:]
# In float64, `np.tanh` is five times as fast as `expit` with AVX-512, and else slower.
_HAS_FAST_TANH = any(
    own["current"].startswith(("AVX512", "X86_V4"))
    for own in opt_func_info("^tanh$", "float64").get("tanh", {}).values()
)


def perceptron_shapes(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """A linear shortcut from input to output, then each layer's kernel and bias."""
    layers = [shape for a, b in pairwise(sizes) for shape in ((b, a), (b, 1))]
    return [(sizes[-1], sizes[0]), *layers]


def perceptron(xp: Namespace, weights: Sequence[Tensor], inputs: Tensor) -> Tensor:
    """From shape (inputs, n) to (outputs, n)."""
    shortcut, *hidden_layers, last_kernel, last_bias = weights
    hidden = inputs
    for kernel, bias in zip(hidden_layers[::2], hidden_layers[1::2], strict=True):
        hidden = silu(xp, xp.matmul(kernel, hidden) + bias)
    return xp.matmul(last_kernel, hidden) + last_bias + xp.matmul(shortcut, inputs)


def affine(xp: Namespace, matrix: Tensor, inputs: Tensor) -> Tensor:
    """The last column of `matrix` is the bias."""
    return xp.matmul(matrix[..., :-1], inputs) + matrix[..., -1:]


def joined(xp: Namespace, parts: list[Tensor]) -> Tensor:
    """Several inputs' features as one table."""
    tables = [part if len(part.shape) == 2 else part[:, None] for part in parts]
    return tables[0] if len(tables) == 1 else xp.concatenate(tables, axis=1)


def class_scores(xp: Namespace, weights: Sequence[Tensor], inputs: Tensor) -> Tensor:
    """The K critics D_k of (5.1) as one operation, of shape (K, n). They share no weight."""
    shortcut, kernel, bias, output_weights, output_bias = weights
    hidden = silu(xp, xp.matmul(kernel, inputs) + bias)
    by_class = xp.reshape(hidden, (*output_weights.shape[:2], -1))
    return xp.sum(by_class * output_weights, axis=0) + output_bias + xp.matmul(shortcut, inputs)


def mixture(xp: Namespace, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Odds, locations and inverse scales of logistic mixtures, from (MIXTURE_WIDTH, n)."""
    logits, locations, log_scales = (xp.matmul(part, outputs) for part in _SELECTORS)
    # The components start apart, so that they can specialise, and tanh bounds the exponents.
    apart = (np.arange(COMPONENTS, dtype=np.float32)[:, None] - 1.5) / 4
    # A sum, as LiteRT's converter reverses a difference that it moves a transpose past.
    return xp.exp(8 * xp.tanh(logits)), locations + apart, xp.exp(-6 * xp.tanh(log_scales) + 0.75)


def latent(xp: Namespace, outputs: Tensor, *, is_spherical: bool) -> Tensor:
    """R before calibration, from a representer's (n, dim) outputs. A sphere has unit variance."""
    if not is_spherical:
        return outputs
    radius = np.sqrt([outputs.shape[1]])  # An array keeps its float64 digits in an export.
    return onto_sphere(xp, outputs) * xp.astype(radius, outputs.dtype)


def silu(xp: Namespace, values: Tensor) -> Tensor:
    if xp is np and values.dtype == np.float64 and not _HAS_FAST_TANH:
        return values * expit(values)
    half = 0.5 * values
    return half + half * xp.tanh(half)


def softmax(xp: Namespace, logits: Tensor) -> Tensor:
    odds = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)
