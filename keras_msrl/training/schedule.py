"""Where training stands. It is saved with the weights, so a resumed run is the same run."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_msrl._utils.tensors import Tensor

RAMP_SHARE = 0.1


class Schedule(keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__(dtype="float32", name="schedule")
        # "int" is int64 on TensorFlow, which would keep an int32 variable off the GPU.
        counter = {"shape": (), "initializer": "zeros", "dtype": "int", "trainable": False}
        self.seed = self.add_weight(**counter)
        self.position = self.add_weight(**counter)  # Steps into the current `fit`.
        self.horizon = self.add_weight(**counter)  # Steps in the current `fit`.
        self.ramp = self.add_weight((), "zeros", trainable=False)
        self.built = True

    def advance(self) -> tuple[Tensor, Tensor]:
        """The learning-rate multiplier, and the ramp of the penalties, for this step.

        Each `fit` warms up and then decays along a cosine. The ramp rises once, and stays.
        """
        done = ops.cast(self.position.value, "float32")
        horizon = ops.maximum(ops.cast(self.horizon.value, "float32"), done + 1)
        warm_up = ops.minimum(1.0, (done + 1) / ops.minimum(0.05 * horizon, 200.0))
        ramp = ops.minimum(1.0, self.ramp.value + 1 / ops.minimum(RAMP_SHARE * horizon, 1000.0))
        self.position.assign_add(1)
        self.ramp.assign(ramp)
        return warm_up * (0.5 + 0.5 * ops.cos(np.pi * done / horizon)), ramp

    def reseed(self, networks: Sequence[keras.Layer], step: Tensor, stream: Tensor) -> None:
        """Make random layers, such as dropout, follow from the seed, the step and `stream`.

        Keras neither saves their state nor varies it between replicas.
        """
        variables = [variable for network in networks for variable in network.variables]
        states = [variable for variable in variables if variable.name == "seed_generator_state"]
        for index, state in enumerate(states):
            first = ops.cast(self.seed.value, "int32") // 2 + 1024 * index + stream
            state.assign(ops.cast(ops.stack([first, ops.cast(step, "int32") * 64]), state.dtype))
