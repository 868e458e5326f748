"""The distribution of Y given X, as users read it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_msrl._utils.checks import check_count
from keras_msrl.data.columns import row_slices, to_numbers
from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Classes, Response, is_present
from keras_msrl.data.weights import Weights, or_ones
from keras_msrl.prediction import histograms
from keras_msrl.prediction.cells import Cells
from keras_msrl.prediction.column_model import MARGINAL_SHARE, Allowance, ColumnModel, Law
from keras_msrl.prediction.dependence import draw_levels
from keras_msrl.prediction.shift import Shift

CHUNK_ROWS = 64  # Keeps the curves of every component and cell in cache.
RATIO_ROWS = 2048
LEAST_CHANCE = 1e-9  # Keeps `log_prob` finite: of a class, or of a Cauchy law of a number.


def columns_with_means(response: Response) -> list[int]:
    """The continuous columns. Without one, classes that are numbers still have a mean."""
    continuous = [at for at, own in enumerate(response.summaries) if isinstance(own, Grid)]
    if not continuous and any(each.labels.dtype.kind not in "biuf" for each in response.classes):
        raise ValueError("The response is text, so it has no mean. Use its probabilities.")
    return continuous or list(range(len(response.summaries)))


def columns_with_classes(response: Response) -> list[int]:
    if found := [at for at, own in enumerate(response.summaries) if isinstance(own, Classes)]:
        return found
    raise ValueError('The response has no classes. Train with response="categorical".')


def check_levels(levels: Any) -> np.ndarray:
    values = np.asarray(levels, dtype=np.float64)
    if values.ndim > 1 or values.size == 0 or not ((values > 0) & (values < 1)).all():
        raise ValueError(f"Quantile levels must lie strictly between 0 and 1. Received: {levels}")
    return values


@dataclass(eq=False, repr=False)
class Conditional:
    """The distribution of Y for each of n rows."""

    _response: Response
    _models: list[ColumnModel]
    _inputs: np.ndarray
    _allowance: Allowance | None = None
    _correlation: np.ndarray | None = None

    def mean(self) -> np.ndarray:
        """Shape (n,) if y had one axis, else (n, continuous columns)."""
        return self._of_numbers(lambda law, *_: law.mean[:, 0])

    def std(self) -> np.ndarray:
        """The standard deviation, in the shape of `mean()`."""
        return self._of_numbers(lambda law, *_: histograms.deviation(*_histogram(law)))

    def quantiles(self, levels: Any) -> np.ndarray:
        """The shape of `mean()`, with a last axis for `levels` unless that is one number."""
        wanted = check_levels(levels)

        def of_rows(law: Law, *_: Any) -> np.ndarray:
            cells, chances = _histogram(law)
            return histograms.draws(cells, chances, np.tile(wanted, (len(chances), 1)))

        found = self._of_numbers(of_rows)
        return found if wanted.ndim else found[..., 0]

    def cdf(self, y: Any) -> np.ndarray:
        """P(Y <= y), in the shape of `mean()`. `y` is as in training, or one number for all."""
        return self._at(y, histograms.cdf)

    def crps(self, y: Any) -> np.ndarray:
        """The continuous ranked probability score, in y's units. Lower is better."""
        return self._at(y, histograms.crps)

    def log_prob(self, y: Any) -> np.ndarray:
        """For each column: a log density in y's units, or the log chance of a class or an atom."""
        observed, columns = self._read(y), []
        for at, seen in enumerate(observed):
            found = self._in_chunks(at, lambda law, at, rows: _log_prob(law, observed[at][rows]))
            columns.append(np.where(is_present(seen), found, np.nan))
        return self._joined(columns)

    def sample(self, draws: int = 1, seed: int | None = None) -> np.ndarray:
        """Shape (n, draws), or (n, columns, draws), where one draw's columns belong together."""
        shape = len(self._models), len(self._inputs), check_count("draws", draws)
        levels = draw_levels(self._correlation, shape, np.random.default_rng(seed))
        columns = [
            self._in_chunks(at, lambda law, at, rows: _draws(law, levels[at, rows]))
            for at in range(len(self._models))
        ]
        is_mixed = len(columns) > 1 and any(own.dtype.kind not in "iuf" for own in columns)
        return self._joined([own.astype(object) for own in columns] if is_mixed else columns)

    @property
    def atoms(self) -> Any:
        """Values that have a probability and no density. A list if y has several columns."""
        cells = [self._models[at].cells for at in columns_with_means(self._response)]
        found = [own.lows[own.is_atom] for own in cells]
        return found[0] if self._response.is_flat else found

    def probabilities(self) -> Any:
        """Shape (n, classes), in the order of `classes`. A list if several columns have classes."""
        return self._of_classes(lambda at: self._in_chunks(at, lambda law, *_: law.probabilities))

    @property
    def classes(self) -> Any:
        """The sorted class labels. A list if several columns have classes."""
        return self._of_classes(lambda at: self._models[at].summary.labels)  # type: ignore[union-attr]

    def column(self, at: int) -> "Conditional":
        """Of one column of y alone."""
        own, response = slice(at, at + 1), self._response
        alone = replace(
            response, names=response.names[own], summaries=response.summaries[own], is_flat=True
        )
        allowance = self._allowance and self._allowance.column(at)
        return Conditional(alone, self._models[own], self._inputs, allowance)

    def density_ratios(self, y: Any) -> np.ndarray:
        """The critic's p(y | r) / p(y), of shape (n, columns). Its mean log is the information."""
        return self._ratios(self._read(y))

    def information(self, y: Any, weight: Weights = None) -> np.ndarray:
        """Nats about each column, as a lower bound. NaN for a column that no row has.

        A shift of y alone would raise the ratio to its training distribution. So where one is
        suspected, the ratio is to the mean of these rows' own conditional distributions.
        """
        observed, weight = self._read(y), or_ones(weight, len(self._inputs))
        ratios, nats = self._ratios(observed), np.full(len(self._models), np.nan)
        for at, (model, seen) in enumerate(zip(self._models, observed, strict=True)):
            if (counts := is_present(seen)).any():
                is_shifted = Shift.of(model.summary, seen, weight).is_suspected
                own = self._within(at, seen, weight * counts) if is_shifted else ratios[:, at]
                nats[at] = np.average(np.log(own[counts]), weights=weight[counts])
        return nats

    def _read(self, y: Any) -> list[np.ndarray]:
        observed = self._response.read(y)
        self._check_length(len(observed[0]))
        return observed

    def _check_length(self, rows: int) -> None:
        if rows != len(self._inputs):
            raise ValueError(f"`x` has {len(self._inputs)} rows but `y` has {rows}.")

    def _ratios(self, observed: list[np.ndarray]) -> np.ndarray:
        pairs = list(zip(self._models, observed, strict=True))
        chunks = [
            [own.density_ratio(own.critic(np, self._inputs[at]), seen[at]) for own, seen in pairs]
            for at in row_slices(len(self._inputs), RATIO_ROWS)
        ]
        return np.hstack(chunks).T

    def _within(self, at: int, seen: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The chance of each row's y, over its mean chance in all the rows' laws."""
        places = self._models[at].places_of(seen)
        known, own, total = np.maximum(places, 0), np.empty(len(seen)), np.zeros(1)
        for rows, law in self._laws(at):
            chances = np.maximum(law.probabilities, 0) + LEAST_CHANCE
            own[rows] = chances[np.arange(len(chances)), known[rows]]
            total = total + weight[rows] @ chances
        ratios = (places >= 0) * own / (total[known] / weight.sum())
        return (1 - MARGINAL_SHARE) * ratios + MARGINAL_SHARE

    def _at(self, y: Any, statistic: Callable[..., np.ndarray]) -> np.ndarray:
        wanted = columns_with_means(self._response)
        if np.ndim(y) == 0:
            values = dict.fromkeys(wanted, np.full(len(self._inputs), y, np.float64))
        else:
            given = self._response.select(y)
            self._check_length(len(given[0]))
            values = {at: to_numbers(given[at]) for at in wanted}
        return self._of_numbers(lambda law, at, rows: statistic(*_histogram(law), values[at][rows]))

    def _of_classes(self, read: Callable[[int], np.ndarray]) -> Any:
        results = list(map(read, columns_with_classes(self._response)))
        return results[0] if len(results) == 1 else results

    def _of_numbers(self, statistic: Callable[[Law, int, slice], np.ndarray]) -> np.ndarray:
        wanted = columns_with_means(self._response)
        return self._joined([self._in_chunks(at, statistic) for at in wanted])

    def _joined(self, columns: list[np.ndarray]) -> np.ndarray:
        return columns[0] if self._response.is_flat else np.stack(columns, axis=1)

    def _in_chunks(self, at: int, statistic: Callable[[Law, int, slice], np.ndarray]) -> np.ndarray:
        """`statistic` takes a law, the position of its column, and its rows."""
        return np.concatenate([statistic(law, at, rows) for rows, law in self._laws(at)])

    def _laws(self, at: int) -> Iterator[tuple[slice, Law]]:
        model, allowance = self._models[at], self._allowance and self._allowance.column(at)
        for rows in row_slices(len(self._inputs), CHUNK_ROWS):
            yield rows, model.law(np, self._inputs[rows], allowance and allowance.take(rows))


def _histogram(law: Law) -> tuple[Cells, np.ndarray]:
    return law.model.cells, np.maximum(law.probabilities, 0)  # Rounding can leave less.


def _log_prob(law: Law, observed: np.ndarray) -> np.ndarray:
    summary = law.model.summary
    if isinstance(summary, Classes):
        chances = law.probabilities[np.arange(len(observed)), np.maximum(observed, 0)]
        return np.log(np.maximum(chances * (observed >= 0), LEAST_CHANCE))
    distances = np.hypot(observed - summary.centre, summary.spread)
    least = np.log(LEAST_CHANCE * summary.spread / np.pi) - 2 * np.log(distances)
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(histograms.density(*_histogram(law), observed)), least)


def _draws(law: Law, levels: np.ndarray) -> np.ndarray:
    if isinstance(summary := law.model.summary, Classes):
        return summary.labels[histograms.places_of(law.probabilities, levels)[0]]
    return histograms.draws(*_histogram(law), levels)
