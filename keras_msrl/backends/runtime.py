"""What a back end must know of a model in order to compile its functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Optional

import keras
import numpy as np

from keras_msrl._utils.tensors import Tensor
from keras_msrl.data.batch import Batch

if TYPE_CHECKING:
    import tensorflow as tf

Strategy = Optional["tf.distribute.Strategy"]
Logs = dict[str, np.ndarray]  # One value for each step. A skipped step has NaN.
Step = Callable[[Batch], dict[str, Tensor]]
Steps = Callable[[Batch, int], Logs]  # Trains on the first so many batches of a block.


@dataclass
class Runtime:
    variables: list[keras.Variable]  # All that a function may read or update.
    strategy: Strategy
    run_eagerly: bool
    jit_compile: bool | Literal["auto"]
    note_jit: Callable[[bool], None]  # Is told what "auto" came to.
    members: int  # Adjacent rows of a batch go to them in turn, so a shard holds whole turns.
