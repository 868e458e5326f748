"""The default representer's arithmetic, on tensors in training and on plain arrays after it.

Its members are one leading axis, so that each layer is one batched product. Features have shape
(1, features, n) where all members read the same rows, and else (members, features, n).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.columns import row_slices
from keras_msrl.data.encoding import soften
from keras_msrl.data.schema import Features
from keras_msrl.prediction import formulas

CHUNK_ROWS = 512  # Over all members. Few, so that the layers stay in cache.


@record
@dataclass
class Embedding:
    """Learned piecewise-linear curves of single features."""

    features: Tensor  # (E,) positions.
    middles: Tensor  # (E, bins, 1): each bin is a ramp from -1/2 to 1/2.
    slopes: Tensor
    mixes: Tensor  # (members, E, curves, bins)

    def __call__(self, xp: Namespace, features: Tensor) -> Tensor:
        members, count, curves, bins = self.mixes.shape
        values = xp.expand_dims(xp.take(features, self.features, axis=1), 2)
        ramps = xp.clip((values - self.middles) * self.slopes, -0.5, 0.5)
        if features.shape[0] == members:
            return xp.reshape(xp.matmul(self.mixes, ramps), (members, count * curves, -1))
        # Each small product has a fixed cost, so members that read the same rows share one.
        mixes = xp.reshape(xp.transpose(self.mixes, (1, 0, 2, 3)), (count, members * curves, bins))
        shared = xp.matmul(mixes, xp.reshape(ramps, (count, bins, -1)))
        by_member = xp.transpose(xp.reshape(shared, (count, members, curves, -1)), (1, 0, 2, 3))
        return xp.reshape(by_member, (members, count * curves, -1))


@record
@dataclass
class Blend:
    """Moves each member's outputs part of the way to those of a linear model."""

    kept: Tensor  # (dim, dim)
    linear: Tensor  # (members, dim, features + 1)

    def __call__(self, xp: Namespace, outputs: Tensor, features: Tensor) -> Tensor:
        return xp.matmul(self.kept, outputs) + formulas.affine(xp, self.linear, features)


@record
@dataclass
class TableNetwork:
    weights: list[Tensor]  # Of `formulas.perceptron`, for each member.
    chosen: Tensor | None = None  # (members, k): the features that each reads, if not all.
    scales: Tensor | None = None  # (members, k, 1)
    embedding: Embedding | None = None
    components: Tensor | None = None  # (1, count, features + 1): whitened principal components.
    blend: Blend | None = None
    is_bent: bool = False  # In format 1, each feature also enters as tanh(2x).

    @property
    def members(self) -> int:
        return self.weights[0].shape[0]

    @property
    def chunk_rows(self) -> int:
        return max(64, CHUNK_ROWS // self.members)

    def __call__(self, xp: Namespace, features: Features) -> Tensor:
        table = formulas.joined(xp, list(features.values()))
        columns = xp.expand_dims(xp.transpose(table), 0)
        outputs = self.outputs(xp, columns)
        if self.blend is not None:
            outputs = self.blend(xp, outputs, columns)
        return xp.transpose(xp.mean(outputs, axis=0))

    def in_chunks(self, features: np.ndarray) -> np.ndarray:
        """From shape (n, features) to (n, dim)."""
        chunks = row_slices(len(features), self.chunk_rows)
        return np.concatenate([self(np, {"": features[rows]}) for rows in chunks])

    def out_of_fold(self, features: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
        """`in_chunks`, with each row through the member that left it out, if there are `folds`."""
        if folds is None:
            return self.in_chunks(features)
        return by_member(lambda at, own: self.member(at).in_chunks(own), features, folds)

    def outputs(self, xp: Namespace, features: Tensor) -> Tensor:
        """Of each member before any blend, of shape (members, dim, n)."""
        return formulas.perceptron(xp, self.weights, self.terms(xp, features))

    def member(self, index: int) -> "TableNetwork":
        def own(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[index : index + 1]

        return replace(
            self,
            weights=list(map(own, self.weights)),
            chosen=own(self.chosen),
            scales=own(self.scales),
            embedding=self.embedding and replace(self.embedding, mixes=own(self.embedding.mixes)),
            blend=self.blend and replace(self.blend, linear=own(self.blend.linear)),
        )

    def terms(self, xp: Namespace, features: Tensor) -> Tensor:
        """The first layer's inputs: the features, their curves, and any principal components."""
        plain, (sets, width) = features, features.shape[:2]
        if self.chosen is not None:
            starts = width * np.arange(sets)[:, None]
            plain = xp.take(xp.reshape(features, (sets * width, -1)), self.chosen + starts, axis=0)
        parts = [plain if self.scales is None else plain * self.scales]
        if self.is_bent:
            parts.append(xp.tanh(2 * plain))
        if self.embedding is not None:
            parts.append(self.embedding(xp, features))
        if self.components is not None:
            scores = soften(xp, formulas.affine(xp, self.components, features))
            parts.append(scores + xp.zeros_like(parts[0][:, :1]))  # One copy for each member.
        return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)


def by_member(
    compute: Callable[[int, np.ndarray], np.ndarray], features: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """`compute` of each member and the features of its fold, joined in the order of the rows."""
    parts = [compute(fold, features[folds == fold]) for fold in np.unique(folds)]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]
