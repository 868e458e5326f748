"""Encoded rows, as `train_step` and `test_step` take them. Every array has one entry per row."""

from typing import NamedTuple

from keras_msrl._utils.tensors import Tensor


class Binned(NamedTuple):
    """The continuous response columns. Each field has shape (n, columns)."""

    lower: Tensor  # The normal scores of the edges of the value's bin.
    upper: Tensor
    log_share: Tensor  # Of that bin.
    score: Tensor  # Of the bin's middle.
    value: Tensor  # Standardised.


class Targets(NamedTuple):
    continuous: Binned | None
    classes: Tensor  # (n, columns) of positions among the labels, negative if unknown. Or None.
    present: Tensor | None  # 0 for a gap, for the continuous columns and then the classes.

    @property
    def rows(self) -> int:
        return (self.classes if self.continuous is None else self.continuous.value).shape[0]


class Batch(NamedTuple):
    inputs: dict[str, Tensor]  # The representer's features, by the name of their input.
    context: Tensor | None  # What is conditioned on: the critics see it beside R.
    response: Targets
    # Training draws its rows in proportion to their weights, so its batches have none.
    weight: Tensor | None = None
    # For training rows, in place of `inputs`: the outputs of the member that left each out.
    outputs: Tensor | None = None
