"""What a back end must know of a model in order to compile its functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import keras
import numpy as np

from keras_msrl._utils.tensors import Tensor
from keras_msrl.data.batch import Batch

if TYPE_CHECKING:
    import tensorflow as tf

type Strategy = tf.distribute.Strategy | None
type Logs = dict[str, np.ndarray]  # One value for each step. A skipped step has NaN.
type Step = Callable[[Batch], dict[str, Tensor]]
# Trains on some batches of a block, which may change only before a call that begins with the first.
# If that leaves a weight that is not finite, the loss is NaN.
type Steps = Callable[[Batch, range], Logs]


@dataclass
class Runtime:
    variables: list[keras.Variable]  # All that a function may read or update.
    strategy: Strategy
    run_eagerly: bool
    jit_compile: bool | Literal["auto"]
    note_jit: Callable[[bool], None]  # Is told what "auto" came to.
    members: int  # Adjacent rows of a batch go to them in turn, so a shard holds whole turns.
