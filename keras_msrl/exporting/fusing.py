"""The default representer with its members side by side and its constants multiplied out.

For one row, a runtime spends longer on reaching each operation than on its arithmetic.
"""

from dataclasses import dataclass

import numpy as np

from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.encoding import Encoding
from keras_msrl.data.schema import Features
from keras_msrl.prediction import formulas
from keras_msrl.prediction.predictor import Network
from keras_msrl.prediction.table_network import TableNetwork

MAX_RAMPS = 400  # Features included. With more, the wider first layer costs more than fusing saves.
SHRUNK = 2.0**-20  # A feature times this passes through a ramp unchanged.


@dataclass
class FusedNetwork:
    """A matrix has its bias as the last column."""

    to_ramps: np.ndarray
    first: np.ndarray  # Of all members, one above the other.
    middle: list[np.ndarray]  # Each member's kernels and biases.
    last: np.ndarray  # From all members' last hidden layers to their mean output.
    shortcut: np.ndarray
    members: int
    chunk_rows: int

    def __call__(self, xp: Namespace, features: Features) -> Tensor:
        columns = xp.transpose(formulas.joined(xp, list(features.values())))
        ramps = xp.clip(formulas.affine(xp, self.to_ramps, columns), -0.5, 0.5)
        hidden = formulas.silu(xp, formulas.affine(xp, self.first, ramps))
        hidden = xp.reshape(hidden, (self.members, len(self.first) // self.members, -1))
        for kernel, bias in zip(self.middle[::2], self.middle[1::2], strict=True):
            hidden = formulas.silu(xp, xp.matmul(kernel, hidden) + bias)
        hidden = xp.reshape(hidden, (self.last.shape[1] - 1, -1))
        return xp.transpose(
            formulas.affine(xp, self.last, hidden) + xp.matmul(self.shortcut, ramps)
        )


def fused(network: Network, encodings: list[Encoding]) -> Network:
    """An equal network, or else the same one."""
    if not isinstance(network, TableNetwork) or (embedding := network.embedding) is None:
        return network
    members, count, curves, bins = embedding.mixes.shape
    width = sum(encoding.widths[0] for encoding in encodings)
    is_plain = network.chosen is None and network.components is None and not network.is_bent
    is_plain &= all(encoding.scaled for encoding in encodings)  # Only such features are bounded.
    if not is_plain or len(network.weights) < 5 or width + count * bins > MAX_RAMPS:
        return network
    slopes, middles = (
        np.asarray(own, float).reshape(-1, 1) for own in (embedding.slopes, embedding.middles)
    )
    picks = np.eye(width)[np.repeat(embedding.features, bins)]
    to_ramps = np.block(
        [[SHRUNK * np.eye(width), np.zeros((width, 1))], [slopes * picks, -slopes * middles]]
    )

    def of_ramps(matrix: np.ndarray) -> np.ndarray:
        """From each member's matrix for its terms."""
        plain = matrix[..., :width] * (1 if network.scales is None else network.scales.mT) / SHRUNK
        by_curve = matrix[..., width:].reshape(members, -1, count, curves)
        bent = np.einsum("moec,mecb->moeb", by_curve, embedding.mixes)
        return np.concatenate([plain, bent.reshape(members, -1, count * bins)], axis=2)

    shortcut, kernel, bias, *middle, last, last_bias = (
        np.asarray(own, float) for own in network.weights
    )
    shortcut = of_ramps(shortcut)
    if (blend := network.blend) is not None:
        shortcut, last, last_bias = (blend.kept @ own for own in (shortcut, last, last_bias))
        shortcut[..., :width] += blend.linear[..., :-1] / SHRUNK
        last_bias = last_bias + blend.linear[..., -1:]
    return FusedNetwork(
        to_ramps,
        np.vstack(list(np.concatenate([of_ramps(kernel), bias], axis=2))),
        middle,
        np.hstack([*last, last_bias.sum(axis=0)]) / members,
        shortcut.mean(axis=0),
        members,
        network.chunk_rows,
    )
