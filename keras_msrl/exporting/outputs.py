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
from keras_msrl.prediction.conditional import (
    ColumnModel,
    check_levels,
    models_with_classes,
    models_with_means,
)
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
        models = self.predictor.models
        has_means = "prediction" in self.wanted or "quantiles" in self.wanted
        self._with_means = models_with_means(models) if has_means else []
        self._with_classes = models_with_classes(models) if "probabilities" in self.wanted else []

    def compute(self, xp: Namespace, values: Sequence[Values]) -> dict[str, Tensor]:
        inputs, found = self.predictor.critic_inputs(xp, values), {}
        if "representation" in self.wanted:
            representation = self.predictor.calibrated(xp, inputs)
            found["representation"] = xp.astype(representation, self.representation_dtype)
        for name, model in self._by_class_output.items():
            found[name] = model.probabilities(xp, model.critic(xp, inputs))
        outputs = [(model, model.critic(xp, inputs)) for model in self._with_means]
        laws = [(model, own, model.probabilities(xp, own)) for model, own in outputs]
        shape = (-1,) if self.predictor.schema.response.is_flat else (-1, len(laws))
        if "prediction" in self.wanted:
            means = [model.mean(xp, own, chances) for model, own, chances in laws]
            found["prediction"] = xp.reshape(xp.concatenate(means, axis=1), shape)
        if "quantiles" in self.wanted:
            parts = [model.quantiles(xp, chances, self.levels) for model, _, chances in laws]
            joined = xp.concatenate(parts, axis=1)
            found["quantiles"] = xp.reshape(joined, (*shape, len(self.levels)))
        if "novelty" in self.wanted:
            found["novelty"] = self.predictor.schema.novelty_of(xp, values)
        return found

    def metadata(self) -> dict[str, Any]:
        details: dict[str, Any] = {"response": self.predictor.schema.response.names}
        if self._with_means:
            details["predicted"] = [self._name_of(model) for model in self._with_means]
        if "quantiles" in self.wanted:
            details["quantile_levels"] = self.levels
        classes = {
            name: model.summary.labels.tolist()
            for name, model in self._by_class_output.items()
            if isinstance(model.summary, Classes)
        }
        return details | ({"classes": classes.get("probabilities", classes)} if classes else {})

    @cached_property
    def _by_class_output(self) -> dict[str, ColumnModel]:
        if len(self._with_classes) == 1:
            return {"probabilities": self._with_classes[0]}
        names = [f"probabilities_{self._name_of(model)}" for model in self._with_classes]
        return dict(zip(safe_names(names), self._with_classes, strict=True))

    @property
    def names(self) -> list[str]:
        """All that a file of this model could return, which no input may be called."""
        return [*OUTPUTS, *self._by_class_output]

    def _name_of(self, model: ColumnModel) -> str:
        pairs = zip(self.predictor.schema.response.names, self.predictor.models, strict=True)
        return next(name for name, each in pairs if each is model)
