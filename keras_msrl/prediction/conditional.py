"""The distribution of Y given R, read from the trained critic of each response column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.columns import row_slices
from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Classes, Response, is_present
from keras_msrl.data.weights import Weights, or_ones
from keras_msrl.prediction import formulas
from keras_msrl.prediction.shift import Shift

# Held-out information mixes in this share of the marginal, so that one surprise cannot sink it.
MARGINAL_SHARE = 1e-3
CHUNK_ROWS = 64  # Keeps the curves of every component and bin in cache.
RATIO_ROWS = 2048


class Tuning(NamedTuple):
    """What held-out rows choose for one column."""

    temperature: float = 1.0
    direct_share: float = 0.0
    readout_share: float = 0.0  # Of the linear read-out, in the scores or the direct estimate.


@record
@dataclass
class ColumnModel:
    """The law of one response column given the critics' inputs (latent values and context)."""

    summary: Grid | Classes
    weights: list[np.ndarray]
    temperature: float = 1.0  # Above 1, widens what training made too confident.
    direct_share: float = 0.0  # The weight in `mean` of the critic's direct estimate.

    def critic(self, xp: Namespace, inputs: Tensor) -> Tensor:
        """The network's outputs, of shape (outputs, n), which the other methods read."""
        network = (
            formulas.class_scores if isinstance(self.summary, Classes) else formulas.perceptron
        )
        return network(xp, self.weights, xp.transpose(inputs))

    def probabilities(self, xp: Namespace, outputs: Tensor) -> Tensor:
        """Of each class, or of each bin of the grid."""
        if isinstance(self.summary, Classes):
            scores = xp.transpose(outputs)
            return formulas.softmax(xp, scores / self._heat + np.log(self.summary.shares))
        below = self._cumulative(xp, outputs, self.summary.edge_scores[None, None, 1:-1])
        zero = xp.zeros_like(below[:, :1])
        return xp.concatenate([below, zero + 1], axis=1) - xp.concatenate([zero, below], axis=1)

    def mean(self, xp: Namespace, outputs: Tensor, probabilities: Tensor) -> Tensor:
        """Shape (n, 1). Bins hold up in long tails, and the direct estimate in small samples."""
        means, lows, highs = self._spans
        binned = xp.matmul(probabilities, means[:, None])
        if not (self.direct_share and isinstance(self.summary, Grid)):
            return binned
        standard = xp.transpose(xp.matmul(formulas.MEAN_SELECTOR, outputs))
        direct = standard * np.array([self.summary.spread]) + np.array([self.summary.centre])
        direct = xp.minimum(xp.maximum(direct, lows[:1]), highs[-1:])
        return binned + np.array([self.direct_share]) * (direct - binned)

    def quantiles(self, xp: Namespace, probabilities: Tensor, levels: Sequence[float]) -> Tensor:
        """Shape (n, levels). Linear within a bin, and exact at a value that has its own bin."""
        _, lows, highs = self._spans
        before = xp.cumsum(probabilities, axis=1) - probabilities
        steps, widths = (lows - np.r_[0, highs[:-1]])[:, None], (highs - lows)[:, None]
        quantiles = []
        for level in np.array(levels)[:, None]:
            filled = xp.clip((level - before) / (xp.abs(probabilities) + np.array([1e-30])), 0, 1)
            quantiles.append(xp.matmul(xp.sign(filled), steps) + xp.matmul(filled, widths))
        return xp.concatenate(quantiles, axis=1)

    def density_ratio(self, outputs: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """p(y | r) / p(y) for each row of a column from `Response.read`. It is 1 for a gap."""
        if isinstance(self.summary, Classes):
            is_known, codes = observed >= 0, np.maximum(observed, 0)
            chance = self.probabilities(np, outputs)[np.arange(len(codes)), codes]
            ratio = chance / self.summary.shares[codes]
        else:
            is_known, bins = is_present(observed), self.summary.locate(observed)
            ends = self.summary.edge_scores[bins[:, None, None] + np.arange(2)]
            ratio = np.diff(self._cumulative(np, outputs, ends))[:, 0] / self.summary.shares[bins]
        return (1 - MARGINAL_SHARE) * np.where(is_known, ratio, 1.0) + MARGINAL_SHARE

    def with_tuning(self, tuning: Tuning, readout: np.ndarray | None) -> "ColumnModel":
        """`readout` maps the inputs and a 1 to the classes' scores, or to the direct estimate."""
        weights = self.weights
        if readout is not None and (share := tuning.readout_share):
            shortcut, *hidden, kernel, bias = (each.copy() for each in weights)
            rows = slice(-len(readout), None)  # The direct estimate is the last output.
            shortcut[rows] += share * (readout[:, :-1] - shortcut[rows])
            bias[rows] += share * (readout[:, -1:] - bias[rows])
            kernel[..., rows, :] *= 1 - share
            weights = [shortcut, *hidden, kernel, bias]
        return ColumnModel(self.summary, weights, tuning.temperature, tuning.direct_share)

    def _cumulative(self, xp: Namespace, outputs: Tensor, scores: np.ndarray) -> Tensor:
        odds, locations, rates = map(xp.transpose, formulas.mixture(xp, outputs))
        half_rates = xp.expand_dims(rates / (2 * self._heat), -1)
        curves = formulas.tanh(xp, (scores - xp.expand_dims(locations, -1)) * half_rates)
        shares = xp.expand_dims(odds / xp.sum(odds, axis=1, keepdims=True), 1)
        return 0.5 + 0.5 * xp.matmul(shares, curves)[:, 0]

    @property
    def _heat(self) -> np.ndarray:
        return np.array([self.temperature])  # An array keeps its float64 digits in an export.

    @property
    def _spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if isinstance(self.summary, Grid):
            return self.summary.means, self.summary.lows, self.summary.highs
        values = self.summary.labels.astype(np.float64)
        return values, values, values


def column_models(
    response: Response,
    density_weights: list[np.ndarray],
    class_weights: list[list[np.ndarray]],
) -> list[ColumnModel]:
    """One model per column. Continuous columns share a network and own a slice of its output."""
    models, positions, remaining = [], count(), iter(class_weights)
    for summary in response.summaries:
        if isinstance(summary, Classes):
            weights = next(remaining)
        else:
            shortcut, *hidden, kernel, bias = density_weights
            own = slice(next(positions), None, len(response.grids))
            weights = [shortcut[own], *hidden, kernel[own], bias[own]]
        models.append(ColumnModel(summary, weights))
    return models


def models_with_means(models: list[ColumnModel]) -> list[ColumnModel]:
    """The continuous columns. Without one, classes that are numbers still have a mean."""
    continuous = [model for model in models if isinstance(model.summary, Grid)]
    classes = [model.summary for model in models if isinstance(model.summary, Classes)]
    if not continuous and any(each.labels.dtype.kind not in "biuf" for each in classes):
        raise ValueError("The response is text, so it has no mean. Use its probabilities.")
    return continuous or models


def models_with_classes(models: list[ColumnModel]) -> list[ColumnModel]:
    if found := [model for model in models if isinstance(model.summary, Classes)]:
        return found
    raise ValueError('The response has no classes. Train with response="categorical".')


def check_levels(levels: Any) -> np.ndarray:
    values = np.asarray(levels, dtype=np.float64)
    if values.ndim > 1 or values.size == 0 or not ((values > 0) & (values < 1)).all():
        raise ValueError(f"Quantile levels must lie strictly between 0 and 1. Received: {levels}")
    return values


Statistic = Callable[[ColumnModel, np.ndarray, np.ndarray], np.ndarray]  # Outputs, probabilities.


class Conditional:
    """The distribution of Y given R(x), for each of n rows."""

    def __init__(self, response: Response, models: list[ColumnModel], inputs: np.ndarray) -> None:
        self._response, self._models, self._inputs = response, models, inputs

    def mean(self) -> np.ndarray:
        """Shape (n,) if y had one axis, else (n, continuous columns)."""
        return self._per_column(lambda model, *part: model.mean(np, *part))[..., 0]

    def quantiles(self, levels: Any) -> np.ndarray:
        """The shape of `mean()`, with a last axis for `levels` unless that is one number."""
        wanted = check_levels(levels)
        quantiles = self._per_column(
            lambda model, _, chances: model.quantiles(np, chances, wanted.reshape(-1).tolist())
        )
        return quantiles if wanted.ndim else quantiles[..., 0]

    def probabilities(self) -> Any:
        """Shape (n, classes), in the order of `classes`. A list if several columns have classes."""
        return self._per_class_column(
            lambda model: self._in_chunks(model, lambda _, __, each: each)
        )

    @property
    def classes(self) -> Any:
        """The sorted class labels. A list if several columns have classes."""
        return self._per_class_column(lambda model: model.summary.labels)

    def density_ratios(self, y: Any) -> np.ndarray:
        """p(y | r) / p(y), of shape (n, columns). Its mean log is a column's information."""
        observed = self._response.read(y)
        if len(observed[0]) != len(self._inputs):
            raise ValueError(f"`x` has {len(self._inputs)} rows but `y` has {len(observed[0])}.")
        pairs = list(zip(self._models, observed, strict=True))
        chunks = [
            [own.density_ratio(own.critic(np, self._inputs[at]), seen[at]) for own, seen in pairs]
            for at in row_slices(len(self._inputs), RATIO_ROWS)
        ]
        return np.hstack(chunks).T

    def information(self, y: Any, weight: Weights = None) -> np.ndarray:
        """Nats about each column, as a lower bound. NaN for a column that no row has.

        A shift of y alone would raise the ratio to its training distribution. So where one is
        suspected, the ratio is to the mean of these rows' own conditional distributions.
        """
        log_ratios, weight = np.log(self.density_ratios(y)), or_ones(weight, len(self._inputs))
        nats = np.full(len(self._models), np.nan)
        for at, (model, seen) in enumerate(zip(self._models, self._response.read(y), strict=True)):
            if (counts := is_present(seen)).any():
                own = log_ratios[counts, at]
                if Shift.of(model.summary, seen, weight).is_suspected:
                    own = own - np.log(self._mean_ratios(model, seen, weight * counts))[counts]
                nats[at] = np.average(own, weights=weight[counts])
        return nats

    def _mean_ratios(self, model: ColumnModel, seen: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """For each y, the mean of its density ratio over all the rows' r."""
        total, summary = np.zeros(len(model.summary.shares)), model.summary
        for rows in row_slices(len(self._inputs), CHUNK_ROWS):
            total += weight[rows] @ model.probabilities(np, model.critic(np, self._inputs[rows]))
        ratios = (1 - MARGINAL_SHARE) * total / weight.sum() / summary.shares + MARGINAL_SHARE
        if isinstance(summary, Grid):
            return ratios[summary.locate(seen)]
        return np.where(seen >= 0, ratios[np.maximum(seen, 0)], 1.0)

    def _per_class_column(self, read: Callable[[Any], np.ndarray]) -> Any:
        results = [read(model) for model in models_with_classes(self._models)]
        return results[0] if len(results) == 1 else results

    def _per_column(self, statistic: Statistic) -> np.ndarray:
        models = models_with_means(self._models)
        results = np.stack([self._in_chunks(model, statistic) for model in models], 1)
        return results[:, 0] if self._response.is_flat else results

    def _in_chunks(self, model: ColumnModel, statistic: Statistic) -> np.ndarray:
        chunks = row_slices(len(self._inputs), CHUNK_ROWS)
        outputs = (model.critic(np, self._inputs[rows]) for rows in chunks)
        return np.concatenate([statistic(model, o, model.probabilities(np, o)) for o in outputs])
