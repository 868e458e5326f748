"""The sizes that a model takes from its data. Saved files hold them."""

from dataclasses import dataclass

from keras_msrl._utils.records import record


@record
@dataclass
class Architecture:
    hidden: list[int]
    members: int = 1
    chosen: int = 0  # How many features each member reads, or 0 for all.
    is_scaled: bool = False  # Whether each of them has a learned scale.
    embedded: int = 0  # How many features also enter through learned curves.
    components: int = 0  # How many whitened principal components enter.
    is_bent: bool = False  # In format 1, each feature also enters as tanh(2x).
    pieces: int = 0  # Of the mixture that maps R to its reference. With none, Q alone must do so.
