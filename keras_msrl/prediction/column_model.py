"""The law of one response column, read from its trained critic."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Classes, Response, is_present
from keras_msrl.prediction import formulas
from keras_msrl.prediction.cells import Cells, cells_of_grid, cells_of_labels

# Held-out information mixes in this share of the marginal, so that one surprise cannot sink it.
MARGINAL_SHARE = 1e-3
FAINT_MEAN = 0.01  # Of the overall mean. The direct estimate is too coarse to say less.
LEAST_MEAN = 1e-9
LEAST_VARIANCE = 1e-8  # Of a standardised response.
LOGISTIC_RATE = np.pi / np.sqrt(3)  # That of a logistic law of deviation 1.


class Tuning(NamedTuple):
    """What is chosen for one column after training. `ColumnModel` says what each does."""

    temperature: float = 1.0
    direct_share: float = 0.0
    readout_share: float = 0.0  # Of the linear read-out, in the scores or the direct estimate.
    mean_gain: float = 1.0
    top_gain: float = 1.0
    top_mean: float = 1.0
    residual_share: float = 0.0
    residual_scale: float = 1.0
    residual_power: float = 1.0

    def widened(self, factor: float) -> "Tuning":
        # The critic's deviation grows with the temperature, and passes some of that on.
        scale = self.residual_scale * factor ** (1 - self.residual_power)
        return self._replace(temperature=self.temperature * factor, residual_scale=scale)


class Allowance(NamedTuple):
    """For what the network cannot know of some rows. In standardised values, or in logits."""

    shift: Tensor  # (n, columns)
    variance: Tensor

    def take(self, rows: slice) -> "Allowance":
        return Allowance(self.shift[rows], self.variance[rows])

    def column(self, at: int) -> "Allowance":
        if self.shift.shape[1] == 1:
            return self
        return Allowance(self.shift[:, at : at + 1], self.variance[:, at : at + 1])


@record
@dataclass
class ColumnModel:
    """The law of one response column given the critics' inputs (latent values and context)."""

    summary: Grid | Classes
    weights: list[np.ndarray]
    temperature: float = 1.0  # Above 1, widens what training made too confident.
    direct_share: float = 0.0  # The weight in the mean of the critic's direct estimate.
    # The factor that makes a skewed response's means add up. It moves towards the top gain as a
    # mean grows, and is halfway at `top_mean` times the overall one.
    mean_gain: float = 1.0
    top_gain: float = 1.0
    top_mean: float = 1.0
    # The weight of a logistic law around the mean, whose deviation is the scale times the critic's
    # own deviation to the power.
    residual_share: float = 0.0
    residual_scale: float = 1.0
    residual_power: float = 1.0

    @cached_property
    def cells(self) -> Cells:
        own = self.summary
        return cells_of_grid(own) if isinstance(own, Grid) else cells_of_labels(own.labels)

    def law(self, xp: Namespace, inputs: Tensor, allowance: Allowance | None = None) -> "Law":
        kind = GridLaw if isinstance(self.summary, Grid) else ClassLaw
        return kind(xp, self, self.critic(xp, inputs), allowance)

    def critic(self, xp: Namespace, inputs: Tensor) -> Tensor:
        """The network's outputs, of shape (outputs, n)."""
        network = (
            formulas.class_scores if isinstance(self.summary, Classes) else formulas.perceptron
        )
        return network(xp, self.weights, xp.transpose(inputs))

    def cumulative(self, xp: Namespace, outputs: Tensor, scores: np.ndarray) -> Tensor:
        """The critic's chance of a normal score below each of `scores`."""
        odds, locations, rates = map(xp.transpose, formulas.mixture(xp, outputs))
        half_rates = xp.expand_dims(rates / _exact(2 * self.temperature), -1)
        curves = xp.tanh((scores - xp.expand_dims(locations, -1)) * half_rates)
        shares = xp.expand_dims(odds / xp.sum(odds, axis=1, keepdims=True), 1)
        return 0.5 + 0.5 * xp.matmul(shares, curves)[:, 0]

    def density_ratio(self, outputs: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """The critic's p(y | r) / p(y), for a column from `Response.read`. It is 1 for a gap."""
        if isinstance(self.summary, Classes):
            is_known, codes = observed >= 0, np.maximum(observed, 0)
            chance = ClassLaw(np, self, outputs).probabilities[np.arange(len(codes)), codes]
            ratio = chance / self.summary.shares[codes]
        else:
            is_known, bins = is_present(observed), self.summary.locate(observed)
            ends = self.summary.edge_scores[bins[:, None, None] + np.arange(2)]
            ratio = np.diff(self.cumulative(np, outputs, ends))[:, 0] / self.summary.shares[bins]
        return (1 - MARGINAL_SHARE) * np.where(is_known, ratio, 1.0) + MARGINAL_SHARE

    def places_of(self, observed: np.ndarray) -> np.ndarray:
        """The cell or class of each value from `Response.read`. Negative if there is none."""
        if isinstance(self.summary, Classes):
            return observed
        return np.where(is_present(observed), self.cells.locate(observed), -1)

    def with_tuning(self, tuning: Tuning, readout: np.ndarray | None) -> "ColumnModel":
        """`readout` maps the inputs and a 1 to the classes' scores, or to the direct estimate."""
        weights, numbers = self.weights, tuning._asdict()
        if (share := numbers.pop("readout_share")) and readout is not None:
            shortcut, *hidden, kernel, bias = (each.copy() for each in weights)
            rows = slice(-len(readout), None)  # The direct estimate is the last output.
            shortcut[rows] += share * (readout[:, :-1] - shortcut[rows])
            bias[rows] += share * (readout[:, -1:] - bias[rows])
            kernel[..., rows, :] *= 1 - share
            weights = [shortcut, *hidden, kernel, bias]
        return replace(self, weights=weights, **numbers)


@dataclass
class _Law:
    """Of some rows, from the critic's `outputs` for them."""

    xp: Namespace
    model: ColumnModel
    outputs: Tensor
    allowance: Allowance | None = None


class ClassLaw(_Law):
    @cached_property
    def scores(self) -> Tensor:
        return self.xp.transpose(self.outputs) / _exact(self.model.temperature)

    @cached_property
    def probabilities(self) -> Tensor:
        xp, scores = self.xp, self.scores
        if self.allowance is not None:
            # While it is small, this gives a sigmoid's mean under normal noise (MacKay 1992).
            scores = scores / (1 + _exact(np.pi / 16) * self.allowance.variance)
        return formulas.softmax(xp, scores + np.log(self.model.summary.shares))

    @property
    def mean(self) -> Tensor:
        return self.xp.matmul(self.probabilities, self.model.cells.values[:, None])


class GridLaw(_Law):
    """Single numbers have shape (n, 1)."""

    @cached_property
    def critic_chances(self) -> Tensor:
        return _between(self.xp, self._critic_below)

    @cached_property
    def binned_mean(self) -> Tensor:
        return self.xp.matmul(self.critic_chances, self.model.cells.values[:, None])

    @property
    def standard_mean(self) -> Tensor:
        """The critic's direct estimate."""
        return self.xp.transpose(self.xp.matmul(formulas.MEAN_SELECTOR, self.outputs))

    @cached_property
    def mean(self) -> Tensor:
        return self.mean_with(self.standard_mean, self.model.direct_share)

    def mean_with(self, standard: Tensor, share: float) -> Tensor:
        """Bins hold up in long tails, and a direct estimate in small samples."""
        xp, model, grid = self.xp, self.model, self._grid
        mean = self._bounded(standard * _exact(grid.spread) + _exact(grid.centre))
        if share < 1:  # The bins take far longer than all the rest.
            binned = self._plausible_mean(standard)
            mean = binned + _exact(share) * (mean - binned)
        if (model.mean_gain, model.top_gain) != (1, 1):
            height = mean / (mean + _exact(model.top_mean * grid.centre))
            mean = mean * (
                height * _exact(model.top_gain - model.mean_gain) + _exact(model.mean_gain)
            )
        if self.allowance is not None:
            mean = self._bounded(mean + self.allowance.shift * _exact(grid.spread))
        if not grid.sign:
            return mean
        sign, size = _exact(grid.sign), _exact(abs(grid.centre))
        least = FAINT_MEAN * size
        if np.abs(grid.means).min() < least:
            least = xp.minimum(xp.abs(self.binned_mean), least) + LEAST_MEAN * size
        return sign * xp.maximum(sign * mean, least)

    def _plausible_mean(self, standard: Tensor) -> Tensor:
        """That of the bins. The critic can lose the top rows of a long tail to its last bin."""
        xp, grid = self.xp, self._grid
        if not grid.rows:
            return self.binned_mean
        centre, reach = _exact(grid.centre), (1 + 3 * xp.abs(standard)) * _exact(grid.spread)
        return xp.minimum(xp.maximum(self.binned_mean, centre - reach), centre + reach)

    @cached_property
    def log_deviation(self) -> Tensor:
        """Of the critic's law, around its own mean, in standard units."""
        xp, middles = self.xp, self.standardised(self.model.cells.values)[:, None]
        first, second = (xp.matmul(self.critic_chances, middles**power) for power in (1, 2))
        return 0.5 * xp.log(xp.abs(second - first * first) + _exact(LEAST_VARIANCE))

    @cached_property
    def probabilities(self) -> Tensor:
        """Of each cell. An allowance or an implausible critic adds weight to the logistic law."""
        xp, model = self.xp, self.model
        if self.allowance is None and not model.residual_share:
            return self.critic_chances
        powered = xp.exp(_exact(2 * model.residual_power) * self.log_deviation)
        variance, kept = _exact(model.residual_scale**2) * powered, _exact(1 - model.residual_share)
        excess = (self.binned_mean - self._plausible_mean(self.standard_mean)) / _exact(
            self._grid.spread
        )
        kept = 1 / (1 + excess * excess) * kept
        if self.allowance is not None:
            shift, added = self.allowance
            kept, variance = variance / (variance + added + shift * shift) * kept, variance + added
        offsets = -(self.standardised(self.mean) - self.standardised(model.cells.edges[1:-1]))
        logistic = 0.5 + 0.5 * xp.tanh(offsets / (xp.sqrt(variance) * _exact(2 / LOGISTIC_RATE)))
        return _between(xp, logistic + (self._critic_below - logistic) * kept)

    def standardised(self, values: Tensor) -> Tensor:
        return (values - _exact(self._grid.centre)) / _exact(self._grid.spread)

    @cached_property
    def _critic_below(self) -> Tensor:
        return self.model.cumulative(self.xp, self.outputs, self.model.cells.scores[None, None])

    @property
    def _grid(self) -> Grid:
        assert isinstance(self.model.summary, Grid)
        return self.model.summary

    def _bounded(self, values: Tensor) -> Tensor:
        cells = self.model.cells
        return self.xp.minimum(self.xp.maximum(values, cells.lows[:1]), cells.highs[-1:])


type Law = ClassLaw | GridLaw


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


def _between(xp: Namespace, below: Tensor) -> Tensor:
    """From the chance of lying below each inner edge to that of each cell."""
    zero = xp.zeros_like(below[:, :1])
    return xp.concatenate([below, zero + 1], axis=1) - xp.concatenate([zero, below], axis=1)


def _exact(number: float) -> np.ndarray:
    """An array keeps its float64 digits in an export."""
    return np.array([number], np.float64)
