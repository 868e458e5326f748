"""`MSRL`, and what it needs in order to take a user's networks, be saved, and be a layer."""

from keras_msrl.model.msrl import MSRL

__all__ = ["MSRL"]
