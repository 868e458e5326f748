"""The full tree, and the default estimate that is read from it."""

from dataclasses import dataclass
from typing import Any

from keras_msrl._utils.checks import check_choice, check_count
from keras_msrl.tsp.columns import Sample, read_sample
from keras_msrl.tsp.growth import cyclic_axes
from keras_msrl.tsp.partition import Pruned, grow_tree
from keras_msrl.tsp.reading import best_of
from keras_msrl.tsp.reduction import read_reduced
from keras_msrl.tsp.screening import Opening, find_openings
from keras_msrl.tsp.tree import Tree

AXES = ("cyclic", "adaptive")


@dataclass(frozen=True)
class Estimate:
    """The bias-corrected information in nats, and the pruned tree on the columns themselves."""

    information: float
    tree: Tree


def grow(x: Any, y: Any, min_cell_size: int | None = None, axes: str = "cyclic") -> Tree:
    """The full tree of section III-A, for `x` of shape (n,) or (n, p) and `y` (n,) or (n, q).

    A cell is cut while it holds at least twice `min_cell_size` rows. `axes` is "cyclic", the
    paper's order, or "adaptive", chosen from the data.
    """
    sample = read_sample(x, y)
    return grow_tree(sample, min_cell_size, _openings(sample, min_cell_size, axes)).tree()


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
    information, pruned = _estimate(read_sample(x, y), min_cell_size, axes)
    return Estimate(information, pruned.tree())


def information_in(
    sample: Sample, min_cell_size: int | None = None, axes: str = "adaptive"
) -> float:
    return _estimate(sample, min_cell_size, axes)[0]


def _estimate(sample: Sample, min_cell_size: int | None, axes: str) -> tuple[float, Pruned]:
    openings = _openings(sample, min_cell_size, axes)
    pruned = Pruned(grow_tree(sample, min_cell_size, openings))
    if openings is None or len(cyclic_axes(sample)) <= 2:
        return pruned.information, pruned
    return best_of([pruned.reading(), read_reduced(sample, openings)]).information, pruned


def _openings(sample: Sample, min_cell_size: int | None, axes: str) -> list[Opening] | None:
    """Where a tree should start, or None if its axes take turns."""
    check_choice("axes", axes, AXES)
    if min_cell_size is not None:
        check_count("min_cell_size", min_cell_size)
    if axes == "cyclic":
        return None
    return find_openings(sample)
