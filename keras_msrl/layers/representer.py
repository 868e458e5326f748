"""The default representer."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.backends import backend
from keras_msrl.layers import objective
from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.networks import PackedNetwork, perceptron_deviations
from keras_msrl.prediction import formulas
from keras_msrl.prediction.table_network import Blend, Embedding, TableNetwork

BINS, CURVES = 16, 3
# Adam moves every weight at about one pace. These factors make that faster or slower.
SCALE_RATE, MIX_RATE = 6.0, 3.0
GAINS = (1.0, 0.3)  # Of the first and last layers' draws.
CURVE_PENALTY = 0.28  # The input penalty's weight on a feature's curves.


@dataclass
class Reading:
    """How the representer reads a table: all that it takes from the rows before it trains."""

    input_penalties: np.ndarray
    sparsity: float
    chosen: np.ndarray | None = None
    embedded: np.ndarray | None = None
    middles: np.ndarray | None = None
    slopes: np.ndarray | None = None
    components: np.ndarray | None = None


@keras.saving.register_keras_serializable(package="keras_msrl")
class Representer(PackedNetwork):
    """From one or several tables of features to `dim` numbers: the mean of its members' outputs.

    In training it adds a loss that switches off the inputs that only fit noise.
    """

    def __init__(self, dim: int, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dim, self.architecture = dim, architecture

    def build(self, input_shape: Any) -> None:
        width = sum(keras.tree.flatten(keras.tree.map_shape_structure(_width_of, input_shape)))
        own, members = self.architecture, self.architecture.members
        self._plain = plain = own.chosen or width
        terms = plain * (1 + own.is_bent) + CURVES * own.embedded + own.components
        sizes = (terms, *own.hidden, self.dim)
        extras = [(plain, 1)] * own.is_scaled + [(own.embedded, CURVES, BINS)] * bool(own.embedded)
        self.add_packed(
            [(members, *shape) for shape in (*formulas.perceptron_shapes(sizes), *extras)],
            [*perceptron_deviations(sizes, GAINS), *[0.0] * len(extras)],
        )
        self.input_penalties = self._add_state((width,), "ones")
        self.sparsity = self._add_state(())
        self.chosen = self._add_state((members, own.chosen), dtype="int")
        self.embedded = self._add_state((own.embedded,), dtype="int")
        self.middles, self.slopes = (self._add_state((own.embedded, BINS, 1)) for _ in range(2))
        self.components = self._add_state((1, own.components, width + 1))
        has_blend = members > 1
        self.kept = self._add_state((self.dim * has_blend, self.dim), "identity")
        self.linear = self._add_state((members * has_blend, self.dim, width + 1))
        self.is_settled = self._add_state(() if has_blend else (0,))

    def call(self, inputs: Any, training: bool = False, by_member: bool = False) -> Tensor:
        """With `by_member`, row i goes through member i mod `members` alone."""
        xp, members = backend.xp, self.architecture.members
        parts = [ops.cast(part, self.compute_dtype) for part in keras.tree.flatten(inputs)]
        table = formulas.joined(xp, parts)
        network = self.network(xp, lambda v: ops.cast(v.value, self.compute_dtype))
        if training:
            is_exact = self.compute_dtype == "float32"
            self.add_loss(self._penalty(network if is_exact else self.network(xp, _value_of)))
        if not by_member:
            return network(xp, {"": table})
        features = ops.transpose(ops.reshape(table, (-1, members, table.shape[1])), (1, 2, 0))
        outputs = network.outputs(xp, features)
        if network.blend is not None:
            settled = ops.cast(self.is_settled.value, self.compute_dtype) * network.blend.linear
            outputs += formulas.affine(xp, settled, features)
        return ops.reshape(ops.transpose(outputs, (2, 0, 1)), (-1, self.dim))

    def first_values(self, rng: np.random.Generator) -> np.ndarray:
        """Members start alike. Else some would give the same meaning to opposite directions."""
        parts = self._split(np, super().first_values(rng))
        return np.concatenate([np.broadcast_to(own[:1], own.shape) for own in parts], axis=None)

    def initialise(self, rng: np.random.Generator) -> None:
        super().initialise(rng)
        if self.architecture.members > 1:
            self.set_blend(Blend(np.eye(self.dim), np.zeros(self.linear.shape)))
            self.is_settled.assign(0.0)

    def adapt(self, reading: Reading, *, has_folds: bool) -> None:
        """Before each `fit`."""
        if not has_folds:
            self._settle()
        for name, values in vars(reading).items():
            if values is not None:
                getattr(self, name).assign(values)

    def set_blend(self, blend: Blend) -> None:
        self.kept.assign(blend.kept)
        self.linear.assign(blend.linear)

    @property
    def has_folds(self) -> bool:
        """Whether it has members, and none has been trained on the rows that it is to leave out."""
        return self.is_settled is not None and not self.is_settled.numpy()

    def _settle(self) -> None:
        """Make the blend part of what trains, without changing any output."""
        if self.has_folds:
            arrays, last = self.arrays(), 2 * len(self.architecture.hidden) + 1
            for at in (0, last, last + 1):
                arrays[at] = self.kept.numpy() @ arrays[at]
            self.assign_arrays(arrays)
            self.kept.assign(np.eye(self.dim))
            self.is_settled.assign(1.0)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"dim": self.dim, "architecture": asdict(self.architecture)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Representer":
        arguments = dict(config)
        return cls(architecture=Architecture(**arguments.pop("architecture")), **arguments)

    def _add_state(self, shape: tuple, first: str = "zeros", dtype: str = "float32") -> Any:
        """None for an empty shape, so that a file holds only what its architecture needs."""
        if 0 in shape:
            return None
        return self.add_weight(shape, first, dtype, trainable=False, autocast=False)

    def network(self, xp: Namespace, value: Callable[[keras.Variable], Tensor]) -> TableNetwork:
        """With the `value` of each variable."""

        def positions(variable: keras.Variable) -> Tensor:
            return variable.numpy() if xp is np else ops.convert_to_tensor(variable.value)

        own, weights = self.architecture, self._split(xp, value(self.packed))
        network = TableNetwork(weights, is_bent=own.is_bent)
        if own.embedded:
            ramps = value(self.middles), value(self.slopes)
            embedding = Embedding(positions(self.embedded), *ramps, MIX_RATE * weights.pop())
            network = replace(network, embedding=embedding)
        return replace(
            network,
            scales=1 + SCALE_RATE * weights.pop() if own.is_scaled else None,
            chosen=positions(self.chosen) if own.chosen else None,
            components=value(self.components) if own.components else None,
            blend=Blend(value(self.kept), value(self.linear)) if own.members > 1 else None,
        )

    def _penalty(self, network: TableNetwork) -> Tensor:
        """The members' mean. A feature is one group of weights, and its curves are another."""
        own, plain = self.architecture, self._plain
        shortcut, kernel = network.weights[:2]
        squares = ops.sum(ops.square(shortcut), axis=1) + ops.sum(ops.square(kernel), axis=1)
        groups, weights = squares[:, :plain], self.input_penalties.value
        if own.is_bent:
            groups += squares[:, plain:]
        if network.scales is not None:
            groups *= ops.square(network.scales[..., 0])
        if network.chosen is not None:
            weights = backend.xp.take(weights, network.chosen, axis=0)
        total = objective.selection_penalty(groups, weights)
        if network.embedding is not None:
            sizes = ops.sum(ops.square(network.embedding.mixes), axis=-1)
            reads = ops.reshape(squares[:, plain : plain + CURVES * own.embedded], sizes.shape)
            total += objective.selection_penalty(ops.sum(reads * sizes, axis=-1), CURVE_PENALTY)
        return self.sparsity * total / own.members


def _value_of(variable: keras.Variable) -> Tensor:
    return variable.value


def _width_of(shape: tuple) -> int:
    return (1, *shape[1:])[-1]
