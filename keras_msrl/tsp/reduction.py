"""The information between sides of several columns, which one tree cannot resolve.

Each side is reduced to a few numbers, or divided into parts, and small trees measure those.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.tsp import features
from keras_msrl.tsp.canonical import (
    FOLDS,
    LEAST_SCORE,
    Variates,
    canonical_variates,
    ranks_in_folds,
)
from keras_msrl.tsp.columns import Column, Sample
from keras_msrl.tsp.partition import read_tree
from keras_msrl.tsp.parts import Part, sum_of
from keras_msrl.tsp.reading import Reading, best_of
from keras_msrl.tsp.screening import Opening, find_openings, linked_groups

MIN_ROWS = 50
MAX_ROWS = 100_000
MAX_VALUES = 2**22  # Rows times columns, of which features are made.
MAX_CURVED_COLUMNS = 200
MAX_JOINT_COLUMNS = 16
JOINED_VARIATES = 3
FEW_COLUMNS = 2
MOST_OF_THEM = 0.75
RANK_NOISE = 10  # Ranking m rows loses up to this many m-ths of their information.


def read_best(sample: Sample) -> Reading:
    """The best reading by any way."""
    openings = find_openings(sample)
    return best_of([read_tree(sample, openings), read_reduced(sample, openings)])


@one_blas_thread
def read_reduced(sample: Sample, openings: list[Opening]) -> Reading:
    """The best reading by any way but one tree on all the columns."""
    x, y = sample.side(0), sample.side(1)
    if not x or not y or sample.n_rows < MIN_ROWS:
        return Reading()
    is_long = sample.n_rows > 2 * MAX_ROWS and len(x + y) > 2
    sample = sample.shuffled(min(MAX_ROWS, MAX_VALUES // len(x + y)))
    groups = [sample.only(axes) for axes in linked_groups(openings)]
    readings = list(_read_variates(sample))
    if is_long:  # A tree on a sample can afford more cells than one on all the rows.
        readings.append(read_tree(sample, openings))
    if len(groups) > 1:
        readings.append(sum_of([Part(group, read_best(group)) for group in groups]))
    elif groups and len(groups[0].columns) <= MOST_OF_THEM * len(x + y):
        readings.append(read_reduced(groups[0], []))
    return best_of(readings)


def _read_normal(x: Column, y: Column) -> Reading:
    information, n_rows = _normal_bound(x, y), len(x.codes)
    if n_rows * information < LEAST_SCORE**2 / 4:
        return Reading()
    return Reading(information, float(np.sqrt(-np.expm1(-2 * information) / n_rows)), way="linear")


def _normal_bound(x: Column, y: Column) -> float:
    """No pair with these normal scores has less information than a normal pair with them has."""
    left, right, n_rows = features.normal_scores(x), features.normal_scores(y), len(x.codes)
    explained = np.mean(left * right) ** 2 / max(min(left.var(), right.var()), 1e-12)
    return float(-np.log1p(-min(explained, 1 - n_rows**-2.0)) / 2 - 1 / (2 * n_rows))


def _read_normal_in_folds(x: Column, y: Column) -> Reading:
    """Ranks over all the rows are more exact, but those of discrete variates betray the fold."""
    reading, folds = _read_normal(x, y), np.array_split(np.arange(len(x.codes)), FOLDS)
    within = np.mean([_normal_bound(x.take(rows), y.take(rows)) for rows in folds])
    most = float(within) + RANK_NOISE * reading.information / len(folds[0])
    return replace(reading, information=min(reading.information, most))


def _read_variates(sample: Sample) -> Iterator[Reading]:
    """With ever richer features of each side, which need ever more rows."""
    x, y = sides = sample.side(0), sample.side(1)
    if not x or not y:
        return
    n_parts, widest = min(len(x), len(y)), max(len(x), len(y))
    kinds: list[tuple[str, Callable[..., np.ndarray]]] = [("linear", features.straight)]
    kinds += [("additive", features.curves)] * (widest <= MAX_CURVED_COLUMNS)
    kinds += [("smooth", features.interactions)] * (1 < widest <= MAX_JOINT_COLUMNS)
    known: list[list[np.ndarray]] = [[], []]
    for way, make in kinds:
        for blocks, columns in zip(known, sides, strict=True):
            blocks.append(make(columns))
        if way == "linear" and widest == 1:  # There are no weights to learn.
            yield _read_normal(x[0], y[0])
            continue
        left, right = map(np.hstack, known)
        variates = canonical_variates(left, right, max(n_parts, JOINED_VARIATES))
        if variates.x.size:
            yield replace(_measure(variates, x, y), way=way)


def _measure(variates: Variates, x: list[Column], y: list[Column]) -> Reading:
    """Pair by pair, and the first few variates in one tree with a side that needs no reduction."""
    sides, readings = (variates.x.T, variates.y.T), []
    left, right = ([Column.of(numbers) for numbers in own] for own in sides)
    if min(len(x), len(y)) > 1:
        parts = []
        for at, lost in enumerate(variates.unlearned[: min(len(x), len(y))]):
            pair = Sample(
                [Column.of(ranks_in_folds(own[at], seed)) for seed, own in enumerate(sides)], 1
            )
            reading = best_of([_read_normal_in_folds(left[at], right[at]), read_tree(pair)])
            parts.append(Part(pair, _less(reading, lost)))
        readings.append(sum_of(parts))
    for whole, reduced, other in ((y, left, x), (x, right, y)):
        if len(whole) > min(len(other), FEW_COLUMNS):
            continue
        if len(whole) == 1:
            readings.append(_less(_read_normal(reduced[0], whole[0]), variates.unlearned[:1]))
        most = min(len(reduced), len(other), JOINED_VARIATES)
        for count in {1, most} if len(whole) == 1 else {most}:
            in_tree = read_tree(Sample.of(reduced[:count], whole))
            readings.append(_less(in_tree, variates.unlearned[:count]))
    return best_of(readings)


def _less(reading: Reading, unlearned: np.ndarray) -> Reading:
    return replace(reading, unseen=reading.unseen + float(np.sum(unlearned)))
