"""Exact statistics of histograms. `chances` has shape (n, cells), and `y` has shape (n,)."""

import numpy as np

from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.prediction.cells import Cells


def quantiles(xp: Namespace, cells: Cells, chances: Tensor, levels: list[float]) -> Tensor:
    """Shape (n, levels), in operations that every runtime has."""
    before, sizes = xp.cumsum(chances, axis=1) - chances, xp.abs(chances) + np.array([1e-30])
    steps = (cells.lows - np.r_[0, cells.highs[:-1]])[:, None]
    widths, found = (cells.highs - cells.lows)[:, None], []
    for level in np.array(levels)[:, None]:
        filled = xp.clip((level - before) / sizes, 0, 1)
        found.append(xp.matmul(xp.sign(filled), steps) + xp.matmul(filled, widths))
    return xp.concatenate(found, axis=1)


def draws(cells: Cells, chances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The quantiles at each row's own `levels`, of shape (n, draws)."""
    places, shares = places_of(chances, levels)
    return cells.lows[places] + shares * (cells.highs - cells.lows)[places]


def places_of(chances: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cell that each level falls in, and how far through it."""
    upto = np.cumsum(chances, axis=1)
    places = np.array([own.searchsorted(at) for own, at in zip(upto[:, :-1], levels, strict=True)])
    own, ends = (np.take_along_axis(each, places, axis=1) for each in (chances, upto))
    return places, np.clip(1 - (ends - levels) / np.maximum(own, 1e-300), 0, 1)


def deviation(cells: Cells, chances: np.ndarray) -> np.ndarray:
    unit = np.ptp(cells.edges)  # Squares of the values themselves could overflow.
    offsets = (cells.middles - (chances @ cells.middles)[:, None]) / unit
    squares = offsets**2 + ((cells.highs - cells.lows) / unit) ** 2 / 12
    return unit * np.sqrt(np.sum(chances * squares, axis=1))


def cdf(cells: Cells, chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.clip(np.sum(chances * _passed(cells, y), axis=1), 0, 1)


def crps(cells: Cells, chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean distance of a draw from y, less half that between two draws."""
    passed, widths, offsets = (
        _passed(cells, y),
        cells.highs - cells.lows,
        cells.middles - y[:, None],
    )
    is_inside = (passed > 0) & (passed < 1)
    distances = np.where(is_inside, widths * (passed**2 - passed + 0.5), np.abs(offsets))
    balance = 2 * np.cumsum(chances, axis=1) - chances - 1
    return np.sum(chances * (distances - balance * offsets - chances * widths / 6), axis=1)


def density(cells: Cells, chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An atom has its probability. Any other tied value is spread over what rounds to it."""
    places = cells.locate(y)
    # Beside an atom, the neighbouring cell's density goes on.
    sides = np.sign(np.nan_to_num(y - cells.lows[places])).astype(int) * cells.is_atom[places]
    is_on_atom, places = cells.is_atom[places] & (sides == 0), places + sides
    kept = np.clip(places, 0, len(cells.lows) - 1)
    is_within = (kept == places) & (y >= cells.edges[0]) & (y <= cells.edges[-1])
    widths = np.where(is_on_atom, 1, np.diff(cells.edges)[kept])
    return is_within * chances[np.arange(len(y)), kept] / widths


def _passed(cells: Cells, y: np.ndarray) -> np.ndarray:
    """The share of each cell that lies at or below y."""
    widths, beyond = cells.highs - cells.lows, y[:, None] - cells.lows
    inside = np.clip(beyond, 0, widths) / np.where(widths > 0, widths, 1)
    return np.where(beyond >= widths, 1, inside)
