"""Keras's TensorBoard callback, with panels that show the representation."""

from keras_msrl.tensorboard.callback import TensorBoard

__all__ = ["TensorBoard"]
