"""All that a training run is given of the model."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np

from keras_msrl.backends.runtime import Steps, Strategy
from keras_msrl.training.schedule import Schedule


@dataclass
class Run:
    steps: Steps
    block_steps: int  # How many `steps` may take in one call.
    members: int  # Each gets a batch of its own.
    weights: list[keras.Variable]  # Those that a step changes.
    note_change: Callable[[], None]
    optimizer: keras.optimizers.MultiOptimizer
    schedule: Schedule
    strategy: Strategy
    jitter: dict[str, np.ndarray]  # By input: how far each feature may be moved at random.
