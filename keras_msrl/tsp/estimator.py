"""The full tree, and the default estimate that is read from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from keras_msrl._utils.checks import check_count
from keras_msrl.tsp.axes import grow_adaptively
from keras_msrl.tsp.columns import Sample, read_sample
from keras_msrl.tsp.growth import Growth, cyclic_axes, grow_in_turn
from keras_msrl.tsp.tables import chi_square_score
from keras_msrl.tsp.tightening import tightening_gain
from keras_msrl.tsp.tree import Tree

AXES = ("cyclic", "adaptive")
FALSE_ALARM_RATE = 0.01
STILL_GAINING = 0.02  # In nats.
PENALTY = 2.5  # In standard deviations.
SMALL_CELL = 5  # Tightening best recovers what a leaf hides when the leaf has 5 to 10 rows.


@dataclass(frozen=True)
class Estimate:
    """The bias-corrected information in nats, and the pruned tree that it was read from."""

    information: float
    tree: Tree


def grow(x: Any, y: Any, min_cell_size: int | None = None, axes: str = "cyclic") -> Tree:
    """The full tree of section III-A, for `x` of shape (n,) or (n, p) and `y` (n,) or (n, q).

    A cell is cut while it holds at least twice `min_cell_size` rows. `axes` is "cyclic", the
    paper's order, or "adaptive", chosen from the data.
    """
    return _grow(read_sample(x, y), min_cell_size, axes).tree()


def mutual_information(
    x: Any, y: Any, *, min_cell_size: int | None = None, axes: str = "adaptive"
) -> float:
    """I(X; Y) in nats, and exactly 0 where the data shows no dependence.

    >>> mutual_information(["a", "b"] * 50, [True, False] * 50)  # ln 2
    0.693...
    """
    return information_in(read_sample(x, y), min_cell_size, axes)


def estimate(
    x: Any, y: Any, *, min_cell_size: int | None = None, axes: str = "adaptive"
) -> Estimate:
    """`mutual_information`, together with its partition."""
    growth = _grow(read_sample(x, y), min_cell_size, axes)
    n_rounds, information = _prune_rounds(growth)
    tree = growth.tree()
    cuts = (tree.left >= 0) & (tree.left < growth.node_counts[n_rounds])
    return Estimate(information, tree.with_cuts(cuts))


def information_in(
    sample: Sample, min_cell_size: int | None = None, axes: str = "adaptive"
) -> float:
    return _prune_rounds(_grow(sample, min_cell_size, axes))[1]


def _grow(sample: Sample, min_cell_size: int | None, axes: str) -> Growth:
    if axes not in AXES:
        raise ValueError(f"`axes` must be one of {list(AXES)}. Received: {axes!r}")
    if min_cell_size is None:
        return _grow_to_default_size(sample, axes)
    check_count("min_cell_size", min_cell_size)
    if axes == "cyclic":
        return grow_in_turn(sample, min_cell_size, cyclic_axes(sample))
    return grow_adaptively(sample, min_cell_size)


def _grow_to_default_size(sample: Sample, axes: str) -> Growth:
    """Cells that grow like sqrt(n) get both narrower and fuller as n grows."""
    smallest = min(SMALL_CELL, 1 + sample.n_rows // 16)
    if len(cyclic_axes(sample)) != 2:
        return _grow(sample, max(smallest, round(sample.n_rows**0.5 / 40)), axes)
    # The plane gets by with fewer cells, unless its last rounds show that much is still unseen.
    growth = _grow(sample, max(smallest, round(sample.n_rows**0.5 / 18)), axes)
    if sum(gain.corrected for gain in growth.gains[-2:]) > STILL_GAINING * sample.n_rows:
        growth.min_cell_size = max(smallest, growth.min_cell_size // 4)
        growth.cut_in_turn(sorted(cyclic_axes(sample), key=lambda axis: axis == growth.axes[-1]))
    return growth


def _prune_rounds(growth: Growth) -> tuple[int, float]:
    """How many rounds of cuts to keep, and their corrected information.

    No round stays unless some depth gains more than chance explains. The depth is then chosen with
    a penalty on the gain's standard deviation, which like the paper's grows as sqrt(leaves).
    """
    n_rounds = len(growth.axes)
    raw, freedom, gains = growth.running_totals()
    if chi_square_score(raw, freedom).max() < -ndtri(FALSE_ALARM_RATE / max(n_rounds, 1)):
        return 0, 0.0
    tightening, variance = tightening_gain(growth)
    gains = np.append(gains, gains[-1] + tightening)
    variances = np.append(freedom / 2, freedom[-1] / 2 + variance)
    best = int(np.argmax(gains - PENALTY * np.sqrt(variances)))
    return min(best, n_rounds), float(gains[best]) / growth.sample.n_rows
