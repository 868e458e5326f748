"""The rows of one `fit`: encoded, divided among the members, and studied."""

from dataclasses import dataclass
from typing import Any

from keras_msrl.backends.runtime import Strategy
from keras_msrl.data.responses import Response
from keras_msrl.data.rows import ClassWeights, check_class_weight, check_row_count
from keras_msrl.data.schema import Schema
from keras_msrl.data.splits import member_folds, with_units
from keras_msrl.prediction.shift import warn_of_shifts
from keras_msrl.prediction.slips import warn_of_slips
from keras_msrl.training import opening
from keras_msrl.training.finalising import calibration_sample
from keras_msrl.training.out_of_fold import Blender, OutOfFoldSource, left_out_rows
from keras_msrl.training.rotation import RotatingSource
from keras_msrl.training.sources import ArraySource, Encoded, Source

OUT_OF_FOLD = "out_of_fold"


@dataclass
class Data:
    training: Source
    validation: Source | None
    validates_out_of_fold: bool
    left_out: Encoded | None = None  # A sample of the training rows that have a fold.
    blender: Blender | None = None  # Where several members read those.

    @classmethod
    def open(
        cls,
        training: Source,
        class_weight: ClassWeights,
        groups: Any,
        validation_data: Any,
        validation_split: float,
        validation_steps: int | None,
        strategy: Strategy,
        *,
        may_have_members: bool,
    ) -> "Data":
        is_out_of_fold = isinstance(validation_data, str) and validation_data == OUT_OF_FOLD
        if not training.is_fixed and (is_out_of_fold or groups is not None):
            raise ValueError(
                f'`groups` and validation_data="{OUT_OF_FOLD}" need arrays, not a dataset.'
            )
        if training.is_fixed and (is_out_of_fold or may_have_members or validation_split):
            check_row_count(training.survey().size)
            rows = with_units(training.survey().rows, groups)
            training = RotatingSource(rows) if rows.rest else ArraySource(rows)
        given = None if is_out_of_fold else validation_data
        validation = opening.open_validation(given, class_weight, validation_steps, strategy)
        if validation_split and validation_data is None:
            training, validation = opening.split_off_last(training, validation_split)
        check_row_count(training.survey().size)
        check_class_weight(training.survey().rows, class_weight)
        return cls(training, validation, is_out_of_fold)

    @property
    def out_of_fold(self) -> Source | None:
        return None if self.left_out is None else OutOfFoldSource(self.left_out, self.blender)

    def warn_of_response(self, response: Response, earlier: Response | None) -> None:
        """`earlier` is that of a model that was trained before."""
        training = self.training.survey()
        is_whole = self.training.is_fixed and training.rows.rest is None
        warn_of_slips(response, training.rows, has_positions=is_whole)
        if earlier is not None and earlier.layout == response.layout:
            warn_of_shifts(earlier, training.rows, training.size, "the rows of this fit")
        if self.validation is not None:
            rows = self.validation.survey().rows
            warn_of_shifts(response, rows, training.size, "the validation rows")

    def encode(self, schema: Schema, members: int, *, is_unseen: bool) -> Encoded:
        """Return a sample of the training rows. Only rows that are `is_unseen` can be left out."""
        if self.validates_out_of_fold and not is_unseen:
            raise ValueError(
                "A trained model may have seen any of these rows, so none is out of fold. Pass "
                "validation data, or call `restart` first."
            )
        source = self.training
        source.bind(schema, is_training=True)
        if self.validation is not None:
            self.validation.bind(schema)
        wants_folds = self.validates_out_of_fold or (members > 1 and is_unseen)
        if wants_folds and isinstance(source, ArraySource):
            ((rows, batch),) = source.buffers()
            assert rows.units is not None
            folds = member_folds(rows.units, batch.response, members)
            if (folds >= 0).any():
                source.leave_out(folds)
                self.left_out = left_out_rows(next(source.buffers()))
            elif self.validates_out_of_fold:
                raise ValueError(
                    "No row can be held out: each class occurs in only one row or group. If the "
                    "response is a measurement, treat it as continuous."
                )
        return calibration_sample(source, schema.values_per_row)
