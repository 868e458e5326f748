"""The default representer's outputs with some features shuffled, at a cost that ignores width."""

import numpy as np

from keras_msrl.data.encoding import soften
from keras_msrl.prediction import formulas
from keras_msrl.prediction.table_network import TableNetwork


class Shuffler:
    """In float32. With `folds`, each row goes through the member that left it out alone."""

    def __init__(
        self, network: TableNetwork, features: np.ndarray, folds: np.ndarray | None = None
    ) -> None:
        self._network, self._features = network, features.T.astype(np.float32)
        self._terms = network.terms(np, features.T[None]).astype(np.float32)
        self._owners, self._folds = _owners(network, features.shape[1]), folds
        if folds is not None:
            # Each member's rows, filled up with the first row.
            self._places = np.cumsum(folds[:, None] == np.arange(network.members), axis=0)
            self._places = self._places[np.arange(len(folds)), folds] - 1
            self._rows = np.zeros((network.members, 1, self._places.max() + 1), int)
            self._rows[folds, 0, self._places] = np.arange(len(folds))
        self._shortcut, self._kernel, *rest = (own.astype(np.float32) for own in network.weights)
        # What the unshuffled rows give through the shortcut and the first layer joins the biases.
        terms = self._of_members(self._terms)
        self._rest = [rest[0] + self._kernel @ terms, *rest[1:]]
        self._rest[-1] = self._rest[-1] + self._shortcut @ terms
        linear_maps = network.components, network.blend and network.blend.linear
        self._scores, self._linear = (
            None if own is None else formulas.affine(np, own, self._features) for own in linear_maps
        )

    def __call__(self, positions: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Of shape (n, dim), with the features at `positions` taken from the rows in `order`."""
        network, moved = self._network, self._features[positions]
        moved, is_moved = moved[:, order] - moved, np.isin(self._owners, positions)
        own = np.flatnonzero(is_moved.any(axis=0) | (self._owners[0] < 0))
        before = self._terms[:, own]
        change = (before[..., order] - before) * is_moved[:, own, None]
        if network.components is not None:
            after = soften(np, self._scores + network.components[..., positions] @ moved)
            change[:, -after.shape[1] :] = after - before[:, -after.shape[1] :]
        weights = [self._shortcut[..., own], self._kernel[..., own], *self._rest]
        outputs = formulas.perceptron(np, weights, self._of_members(change))
        if network.blend is not None:
            linear = self._linear + network.blend.linear[..., positions] @ moved
            outputs = network.blend.kept @ outputs + self._of_members(linear)
        return (
            outputs.mean(axis=0).T if self._folds is None else outputs[self._folds, :, self._places]
        )

    def _of_members(self, values: np.ndarray) -> np.ndarray:
        return values if self._folds is None else np.take_along_axis(values, self._rows, axis=2)


def _owners(network: TableNetwork, width: int) -> np.ndarray:
    """For each member, the feature behind each of its terms, or -1 for a principal component."""
    plain = np.arange(width) if network.chosen is None else network.chosen
    parts = [plain] * (1 + network.is_bent)
    if network.embedding is not None:
        parts.append(np.repeat(network.embedding.features, network.embedding.mixes.shape[2]))
    if network.components is not None:
        parts.append(np.full(network.components.shape[1], -1))
    return np.hstack([np.broadcast_to(own, (network.members, own.shape[-1])) for own in parts])
