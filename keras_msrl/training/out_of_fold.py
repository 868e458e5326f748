"""Rows as the one member that left them out sees them, and the blend that they choose."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import keras
import numpy as np
from scipy.linalg import block_diag

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.data.batch import Batch
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.responses import Response
from keras_msrl.layers.critics import InformationCritic
from keras_msrl.layers.representer import Representer
from keras_msrl.prediction import formulas
from keras_msrl.prediction.table_network import Blend, by_member
from keras_msrl.training.linear import Likelihood, LinearModels
from keras_msrl.training.sources import ArraySource, Encoded, take_batch, with_unit_weights

MAX_ROWS = 8192
CHECKED_ROWS = 2048
MIN_SINGULAR_VALUE = 0.02  # Of the read-out's largest. A weaker direction would need a huge move.
LINEAR_SHARES = np.array([0, 0.15, 0.3, 0.5, 0.7, 0.85, 1])
SHARPNESS = np.array([0.3, 0.5, 0.7, 1, 1.4, 2])  # Tuning will mend over- and underconfidence.
LEAST_GAIN = 0.002  # Of the loss, for the whole way to the linear model.


def left_out_rows(training: Encoded) -> Encoded:
    """A sample of the rows that have a fold."""
    assert training.rows.folds is not None
    return training.take(sample_rows(np.flatnonzero(training.rows.folds >= 0), MAX_ROWS))


class Blender:
    """Keeps the representer's blend up to date with its weights, for the length of one `fit`.

    `test` is the model's `test_step`, on arrays.
    """

    def __init__(
        self,
        representer: Representer,
        critic: InformationCritic,
        test: Callable[[Batch], dict[str, np.ndarray]],
        response: Response,
        linear: LinearModels | None,
        left_out: Encoded,
    ) -> None:
        self._representer, self._critic, self._test = representer, critic, test
        self._linear = linear if critic.is_free else None  # Else the read-out has other targets.
        features = formulas.joined(np, list(left_out.batch.inputs.values()))
        assert left_out.rows.folds is not None
        self._features, self._folds = features, left_out.rows.folds
        self._batch = left_out.batch._replace(inputs={})
        self._likelihood = Likelihood(response, left_out.batch)
        self._sharpness = SHARPNESS if response.classes else np.ones(1)
        # Only the differences between a column's logits matter.
        of_classes = (np.eye(count) - 1 / count for count in response.layout.classes)
        if linear is not None:
            self._centring = block_diag(np.eye(len(response.grids)), *of_classes)
            self._scores = by_member(
                lambda at, own: formulas.affine(np, linear.weights[at], own.T).T,
                features,
                self._folds,
            ).T
        self._updated: Batch | None = None

    def mark_changed(self) -> None:
        self._updated = None

    def update(self) -> Batch:
        """The left-out rows, with their members' outputs in place of their inputs."""
        if self._updated is None:
            network = replace(self._representer.network(np, keras.Variable.numpy), blend=None)
            with one_blas_thread:
                outputs = network.out_of_fold(self._features, self._folds).T
                if self._linear is not None:
                    outputs = self._blended(outputs, self._linear)
            self._updated = self._with_outputs(outputs)
        return self._updated

    def _blended(self, outputs: np.ndarray, linear: LinearModels) -> np.ndarray:
        readout = self._centring @ self._critic.readout_matrix()
        kernel, bias = readout[:, : len(outputs)], readout[:, -1:]
        inverse, scores = np.linalg.pinv(kernel, rtol=MIN_SINGULAR_VALUE), kernel @ outputs + bias
        moves = inverse @ (self._scores - scores)
        share = self._harmless(self._likeliest(scores, kernel @ moves), outputs, moves)
        weights = inverse @ linear.weights
        weights[..., -1:] -= inverse @ bias
        kept = np.eye(len(outputs)) - share * inverse @ kernel
        self._representer.set_blend(Blend(kept, share * weights))
        return outputs + share * moves

    def _likeliest(self, scores: np.ndarray, changes: np.ndarray) -> float:
        """The share of the `changes` that the read-out predicts best with."""
        losses = [
            min(self._likelihood(k * (scores + share * changes))[0].sum() for k in self._sharpness)
            for share in LINEAR_SHARES
        ]
        return LINEAR_SHARES[np.argmin(losses * (1 + LEAST_GAIN * LINEAR_SHARES))]

    def _harmless(self, most: float, outputs: np.ndarray, moves: np.ndarray) -> float:
        """The largest share that keeps the bound. The critic may read what no linear map can."""
        rows = slice(None, None, -(-outputs.shape[1] // CHECKED_ROWS))

        @cache
        def bound(share: float) -> float:
            batch = take_batch(self._with_outputs(outputs + share * moves), rows)
            return float(self._test(with_unit_weights(batch))["bound"])

        shares = LINEAR_SHARES[most >= LINEAR_SHARES][:0:-1]
        return next((share for share in shares if bound(share) >= bound(0.0)), 0.0)

    def _with_outputs(self, outputs: np.ndarray) -> Batch:
        return self._batch._replace(outputs=np.ascontiguousarray(outputs.T, np.float32))


class OutOfFoldSource(ArraySource):
    """Validation data that are training rows. With one member, it is their only reader."""

    def __init__(self, left_out: Encoded, blender: Blender | None) -> None:
        super().__init__(left_out.rows)
        self._encoded, self._blender = left_out, blender

    def buffers(self) -> Iterator[Encoded]:
        yield self._surveyed()

    def _surveyed(self) -> Encoded:
        return Encoded(self._rows, self._blender.update()) if self._blender else self._encoded
