"""The rows that a report's figures come from, and what had no part in predicting each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.cli.labelled import Labelled
from keras_msrl.data.batch import Batch
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.dataset import the_table
from keras_msrl.data.responses import Response, is_present
from keras_msrl.data.rows import Rows, as_rows
from keras_msrl.data.splits import member_folds, with_units
from keras_msrl.prediction.conditional import Conditional
from keras_msrl.prediction.member_maps import MemberMaps
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.table_network import TableNetwork

MAX_BASELINE_ROWS = 50_000


@dataclass
class Part:
    rows: Rows
    features: np.ndarray
    response: Response

    @cached_property
    def labelled(self) -> Labelled:
        x, y = the_table(self.rows.gathered()), pd.DataFrame(self.rows.y)
        y = y.set_axis(self.response.names, axis=1)
        for name, values in zip(y, self.response.read(self.rows.y), strict=True):
            y[name] = y[name].where(is_present(values))  # A slip is a gap.
        return Labelled(pd.DataFrame(x), y, self.rows.weight)

    def take(self, chosen: np.ndarray) -> "Part":
        return Part(self.rows.take(chosen), self.features[chosen], self.response)


@dataclass
class Trial:
    """Either each test row is a training row that one member left out, or none is."""

    predictor: Predictor
    known: Part  # Training rows, for the baselines.
    test: Part

    @classmethod
    def of(cls, predictor: Predictor, training: Rows, test: Labelled | None) -> "Trial":
        """`training` is as the estimator had it."""
        schema, response = predictor.schema, predictor.schema.response
        batch = schema.encode(training, is_training=True)
        if test is None:
            assert training.units is not None and isinstance(predictor.network, TableNetwork)
            folds = member_folds(training.units, batch.response, predictor.network.members)
            known = Part(replace(training, folds=folds), _features(batch), response)
            tested = known.take(np.flatnonzero(folds >= 0))
        else:
            known, rows = Part(training, _features(batch), response), with_units(as_rows(*test))
            tested = Part(rows, _features(schema.encode(rows)), response)
        sample = sample_rows(np.arange(len(training)), MAX_BASELINE_ROWS)
        return cls(predictor, known.take(sample), tested)

    @property
    def is_out_of_fold(self) -> bool:
        return self.test.rows.folds is not None

    @cached_property
    def law(self) -> Conditional:
        if not self.is_out_of_fold:
            return self.predictor.conditional_of_parts([self.test.rows.x], warns=False)
        return self.predictor.conditional_on(self._latent)

    @cached_property
    def unbounded_features(self) -> np.ndarray:
        """Of the test rows, so that other methods may extrapolate in their own way."""
        if self.is_out_of_fold:
            return self.test.features
        (encoding,), x = self.predictor.schema.encodings, self.test.rows.x
        return encoding.unbounded.encode(x.tables[encoding.name], x.index)[0]

    @property
    def representation(self) -> np.ndarray:
        return self._calibrated(self._latent, self.test.rows.folds)

    def splits(self) -> Iterator[tuple[int | None, np.ndarray, np.ndarray]]:
        """A member or None for all, the known rows that it trained on, and its test rows."""
        folds = self.test.rows.folds
        if folds is None:
            yield None, np.arange(len(self.known.rows)), np.arange(len(self.test.rows))
            return
        for fold in np.unique(folds):
            yield fold, np.flatnonzero(self.known.rows.folds != fold), np.flatnonzero(folds == fold)

    @one_blas_thread
    def representation_by(self, member: int | None, features: np.ndarray) -> np.ndarray:
        network = self._network if member is None else self._network.member(member)
        latent = self.predictor.from_outputs(np, network.in_chunks(features), [])
        return self._calibrated(latent, member)

    @cached_property
    @one_blas_thread
    def _calibrated(self) -> MemberMaps:
        return MemberMaps.of(self.predictor, self.known.features)

    @property
    def _network(self) -> TableNetwork:
        assert isinstance(self.predictor.network, TableNetwork)
        return self.predictor.network

    @cached_property
    @one_blas_thread
    def _latent(self) -> np.ndarray:
        outputs = self._network.out_of_fold(self.test.features, self.test.rows.folds)
        return self.predictor.from_outputs(np, outputs, [])


def _features(batch: Batch) -> np.ndarray:
    (features,) = batch.inputs.values()
    return features
