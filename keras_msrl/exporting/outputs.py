"""What an exported file returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from keras_msrl._utils.checks import check_choice
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.encoding import Values
from keras_msrl.data.responses import Classes
from keras_msrl.exporting.names import safe_names
from keras_msrl.prediction import histograms
from keras_msrl.prediction.conditional import check_levels, columns_with_classes, columns_with_means
from keras_msrl.prediction.predictor import Predictor

OUTPUTS = ("representation", "prediction", "quantiles", "probabilities", "novelty")


@dataclass
class Outputs:
    predictor: Predictor
    wanted: Sequence[str]
    levels: Sequence[float]
    representation_dtype: str = "float64"

    def __post_init__(self) -> None:
        self.wanted = [self.wanted] if isinstance(self.wanted, str) else list(self.wanted)
        if not self.wanted:
            raise ValueError(f"`outputs` must name at least one of {list(OUTPUTS)}.")
        for name in self.wanted:
            check_choice("outputs", name, OUTPUTS)
        self.levels = check_levels(self.levels).reshape(-1).tolist()
        if "novelty" in self.wanted:
            self.predictor.schema.checked_novelty()
        response = self.predictor.schema.response
        has_means = "prediction" in self.wanted or "quantiles" in self.wanted
        self.with_means = columns_with_means(response) if has_means else []
        self._with_classes = (
            columns_with_classes(response) if "probabilities" in self.wanted else []
        )

    def compute(self, xp: Namespace, values: Sequence[Values]) -> dict[str, Tensor]:
        inputs, found = self.predictor.critic_inputs(xp, values), {}
        if "representation" in self.wanted:
            found["representation"] = self.predictor.calibrated(xp, inputs)
        columns = sorted({*self.with_means, *self._with_classes})
        allowance = self.predictor.allowance(xp, values) if columns else None
        laws = {
            at: self.predictor.models[at].law(xp, inputs, allowance and allowance.column(at))
            for at in columns
        }
        for name, at in self._by_class_output.items():
            found[name] = laws[at].probabilities
        numeric = [laws[at] for at in self.with_means]
        shape = (-1,) if self.predictor.schema.response.is_flat else (-1, len(numeric))
        if "prediction" in self.wanted:
            means = xp.concatenate([law.mean for law in numeric], axis=1)
            found["prediction"] = xp.reshape(means, shape)
        if "quantiles" in self.wanted:
            parts = [
                histograms.quantiles(xp, law.model.cells, law.probabilities, list(self.levels))
                for law in numeric
            ]
            joined = xp.concatenate(parts, axis=1)
            found["quantiles"] = xp.reshape(joined, (*shape, len(self.levels)))
        if "novelty" in self.wanted:
            found["novelty"] = self.predictor.schema.novelty_of(xp, values)
        found = self._voided(xp, found, values)
        if "representation" in found:
            found["representation"] = xp.astype(found["representation"], self.representation_dtype)
        return found

    def _voided(
        self, xp: Namespace, outputs: dict[str, Tensor], values: Sequence[Values]
    ) -> dict[str, Tensor]:
        """A file cannot raise an error, so a row that `predict` refuses gets NaN throughout."""
        for encoding, (numbers, _) in zip(self.predictor.schema.encodings, values, strict=True):
            if not encoding.numeric or encoding.dtype == "string":
                continue
            given = encoding.filled(xp, numbers) if encoding.allows_gaps else numbers
            # It is 0 for a finite number, and else NaN.
            void = xp.sum(given - given, axis=tuple(range(1, len(given.shape))), keepdims=True)
            outputs = {name: own + _like(xp, void, own) for name, own in outputs.items()}
        return outputs

    def metadata(self) -> dict[str, Any]:
        response = self.predictor.schema.response
        details: dict[str, Any] = {"response": response.names}
        if self.with_means:
            details["predicted"] = [response.names[at] for at in self.with_means]
        if "quantiles" in self.wanted:
            details["quantile_levels"] = self.levels
        classes = {
            name: summary.labels.tolist()
            for name, at in self._by_class_output.items()
            if isinstance(summary := response.summaries[at], Classes)
        }
        return details | ({"classes": classes.get("probabilities", classes)} if classes else {})

    @cached_property
    def _by_class_output(self) -> dict[str, int]:
        if len(self._with_classes) == 1:
            return {"probabilities": self._with_classes[0]}
        columns = self.predictor.schema.response.names
        names = [f"probabilities_{columns[at]}" for at in self._with_classes]
        return dict(zip(safe_names(names), self._with_classes, strict=True))

    @property
    def names(self) -> list[str]:
        """All that a file of this model could return, which no input may be called."""
        return [*OUTPUTS, *self._by_class_output]


def _like(xp: Namespace, by_row: Tensor, other: Tensor) -> Tensor:
    axes = len(other.shape)
    return by_row if len(by_row.shape) == axes else xp.reshape(by_row, (-1, *[1] * (axes - 1)))
