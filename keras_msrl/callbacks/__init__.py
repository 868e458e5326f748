"""Callbacks for `MSRL.fit`. Keras's own callbacks work as well."""

from keras_msrl.callbacks.keep_best import KeepBest
from keras_msrl.callbacks.resume import Resume
from keras_msrl.callbacks.scores import DistanceCorrelation, TSPInformation

__all__ = ["DistanceCorrelation", "KeepBest", "Resume", "TSPInformation"]
