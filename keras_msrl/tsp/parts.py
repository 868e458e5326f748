"""Sums over parts. For any parts (x1, y1), (x2, y2) ... of x and y,

    I(x; y) >= I(x1; y1) + [I(x2; y2) - I(y2; y1)] + [I(x3; y3) - I(y3; y1, y2)] + ...

and likewise with x in the second terms. Parts that are independent of each other lose nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from keras_msrl.tsp.columns import Sample
from keras_msrl.tsp.features import normal_scores
from keras_msrl.tsp.partition import read_tree
from keras_msrl.tsp.reading import PENALTY, Reading, best_of
from keras_msrl.tsp.screening import Opening, find_openings

MAX_OVERLAP_PAIRS = 2000
PLAIN_OVERLAP = 0.4  # As a share of the part's own information.


@dataclass(frozen=True)
class Part:
    sample: Sample
    reading: Reading


def sum_of(parts: list[Part]) -> Reading:
    found = [part for part in parts if part.reading.information > 0]
    found.sort(key=lambda part: -part.reading.information)
    by_y = _chain(found, 1)
    if by_y.information >= sum(part.reading.information for part in found) - 2 * by_y.error:
        return by_y
    return best_of([by_y, _chain(found, 0)])


def _chain(parts: list[Part], side: int) -> Reading:
    if not parts:
        return Reading()
    total, earlier = parts[0].reading, parts[0].sample.side(side)
    for part in parts[1:]:
        own = part.sample.side(side)
        if len(own) * len(earlier) > MAX_OVERLAP_PAIRS:
            continue
        both = Sample.of(own, earlier)
        openings = find_openings(both)
        # Coarse tables show only some of an overlap, so these leave nothing worth a tree's time.
        seen = sum(opening.gain_per_round * len(opening.axes) for opening in openings[:1])
        if seen > PLAIN_OVERLAP * part.reading.information * both.n_rows:
            continue
        added = part.reading.plus(_overlap(both, openings), -1)
        if added.information > PENALTY * added.noise:
            total, earlier = total.plus(added), earlier + own
    return replace(total, way="parts") if total is not parts[0].reading else total


def _overlap(sample: Sample, openings: list[Opening]) -> Reading:
    """The larger of what a tree finds, and of what faint correlations with many columns add to."""
    in_tree = read_tree(sample, openings) if openings or len(sample.columns) == 2 else Reading()
    scores = np.array([normal_scores(column) for column in sample.columns])
    # Ties leave a variance under 1. The rest is taken as noise, which keeps this a lower bound.
    covariance = scores @ scores.T / sample.n_rows
    np.fill_diagonal(covariance, 1)
    width = sample.x_width
    freedom = width * (len(scores) - width)
    blocks = covariance[:width, :width], covariance[width:, width:], covariance
    first, second, both = (np.linalg.slogdet(block)[1] for block in blocks)
    linear = (first + second - both - freedom / sample.n_rows) / 2
    if linear > max(in_tree.information, 3 * np.sqrt(freedom / 2) / sample.n_rows):
        return Reading(float(linear))
    return in_tree
