"""Held-out figures, over chunks that are as large as memory allows, whatever the batches were."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass

import keras
import numpy as np

from keras_msrl.data.batch import Batch
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.responses import Response
from keras_msrl.data.weights import or_ones
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.shift import is_any_shifted
from keras_msrl.training.finalising import Finaliser
from keras_msrl.training.law_tuning import outside_share
from keras_msrl.training.loop import Scores
from keras_msrl.training.metrics import Metrics
from keras_msrl.training.sources import Encoded, Source, take_batch, with_unit_weights

METRIC_ROWS = 2000  # Of the training rows.
SHIFT_ROWS = 4000
FEW_OUTSIDE = 0.05


@dataclass
class Evaluator:
    test: Callable[[Batch], dict[str, np.ndarray]]  # `test_step`, compiled.
    chunk_rows: int
    metrics: Metrics
    response: Response
    predictor: Callable[[], Predictor]  # As the model stands when it is called.
    finaliser: Finaliser | None  # During a `fit`.

    def evaluate(self, source: Source, callbacks: keras.callbacks.CallbackList) -> Scores:
        callbacks.on_test_begin()
        source.rewind()
        if self.finaliser is not None:
            self.finaliser.blend()
        predictor = self._tuned_predictor() if self.metrics else None
        self.metrics.reset()
        totals: Counter = Counter()
        mass, step, logs, sample = 0.0, 0, {}, None
        for buffer in source.buffers():
            sample = sample or buffer.take(sample_rows(np.arange(len(buffer.rows)), SHIFT_ROWS))
            chunks = -(-len(buffer.rows) // self.chunk_rows)
            weight = or_ones(buffer.rows.weight, len(buffer.rows))
            for start in range(chunks):
                # Strided, so that each chunk spans rows that are sorted by their response.
                rows = slice(start, None, chunks)
                own = weight[rows].sum()
                callbacks.on_test_batch_begin(step)
                scores = self.test(with_unit_weights(take_batch(buffer.batch, rows)))
                totals.update({name: float(value) * own for name, value in scores.items()})
                mass, step = mass + own, step + 1
                logs = {name: float(total / mass) for name, total in totals.items()}
                callbacks.on_test_batch_end(step - 1, logs)
            if predictor is not None:
                self._observe(predictor, buffer)
        if not step or sample is None:
            raise ValueError("There are no rows to evaluate.")
        if is_any_shifted(self.response, sample.rows):
            logs["information"] = min(logs["information"], self._information_within(sample))
        logs |= self.metrics.result()
        callbacks.on_test_end(logs)
        return logs

    def epoch_scorer(
        self,
        training: Source,
        validation: Source | None,
        frequency: int | Container[int],
        callbacks: keras.callbacks.CallbackList,
    ) -> Callable[[int], Scores] | None:
        """From an epoch to the logs that its steps do not give. None if there are no such logs."""
        sample = training.sample(METRIC_ROWS, by_weight=False) if self.metrics else None

        def score(epoch: int) -> Scores:
            logs = {}
            if sample is not None:
                self.metrics.reset()
                self._observe(self._tuned_predictor(), sample, is_training=True)
                logs = self.metrics.result()
            if validation is not None and _is_due(epoch + 1, frequency):
                logs |= {f"val_{k}": v for k, v in self.evaluate(validation, callbacks).items()}
            return logs

        return None if sample is None and validation is None else score

    def _tuned_predictor(self) -> Predictor:
        if self.finaliser is not None:
            self.finaliser.update(calibrate=False)
        return self.predictor()

    def _information_within(self, sample: Encoded) -> float:
        """`test_step` compares with the response's distribution in training. This does not."""
        predictor = self._tuned_predictor()
        law = predictor.conditional_on(predictor.critic_inputs_of(sample.batch))
        return float(np.nansum(law.information(sample.rows.y, sample.rows.weight)))

    def _observe(self, predictor: Predictor, buffer: Encoded, *, is_training: bool = False) -> None:
        rows, batch = buffer
        # Learning the allowance anew in each epoch would be too slow for the sake of a few rows.
        if self.finaliser is None or (
            not is_training
            and batch.outputs is None
            and outside_share(predictor, rows) > FEW_OUTSIDE
        ):
            if self.finaliser is not None:
                self.finaliser.update()
            law = self.predictor().conditional_of_parts([rows.x], warns=False)
        else:
            law = predictor.conditional_on(predictor.critic_inputs_of(batch))
        self.metrics.update(self.response, law, rows.y, rows.weight)


def _is_due(epochs: int, frequency: int | Container[int]) -> bool:
    return epochs in frequency if isinstance(frequency, Container) else epochs % frequency == 0
