"""The information that small networks of x and of y prove on rows that they never saw.

Their critic, a(x) + b(y) - |f(x) - g(y)|^2 / 2, learns to tell each row's own partner from those of
other rows. Its success is a lower bound (InfoNCE).
"""

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.information.towers import FOLDS, Tower, train
from keras_msrl.tsp import features
from keras_msrl.tsp.columns import Sample
from keras_msrl.tsp.reading import Reading, best_of
from keras_msrl.tsp.reduction import read_best

MIN_ROWS, MAX_ROWS = 300, 50_000
MAX_INPUTS = 400
RIVALS = 2000  # Of a held-out row. The bound cannot pass their logarithm.
PATIENCE = 3
MISFIT = 0.04  # Times the root of the information: what networks so small miss even in training.
WORTH_MORE = 0.01  # The lead, in nats, for which more members train.


class Contrast:
    """From both towers' outputs: an offset, and a place whose squared length is taken from it."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self._outputs = x, y
        self._offsets = [
            z[..., :1] - np.sum(z[..., 1:] ** 2, -1, keepdims=True) / 2 for z in (x, y)
        ]

    def shares(self) -> np.ndarray:
        """Each row's term of the bound: the mean over finding its y and finding its x."""
        return (self._guess(0)[1] + self._guess(1)[1]) / 2

    def gradients(self) -> list[np.ndarray]:
        """Of the mean of `shares`, for the two outputs."""
        chances = [self._guess(side)[0] for side in (0, 1)]
        count, gradients = chances[0].shape[1], []
        for side in (0, 1):
            own, other = self._outputs[side][..., 1:], self._outputs[1 - side][..., 1:]
            guessing, guessed = chances[side], chances[1 - side]
            of_offset = 1 - guessed.sum(axis=1)[..., None]
            of_place = 2 * other - guessing @ other - guessed.mT @ other - of_offset * own
            gradients.append(np.concatenate([of_offset, of_place], axis=-1) / (2 * count))
        return gradients

    def _guess(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The chance that a row of `side` gives each partner, and its log gain on the right one."""
        scores = self._outputs[side][..., 1:] @ self._outputs[1 - side][..., 1:].mT
        scores += self._offsets[1 - side].mT
        scores -= scores.max(axis=2, keepdims=True)
        # The floor spares the slow arithmetic of tiny numbers, and is a valid critic too.
        right = np.maximum(scores, -30, out=scores).diagonal(0, 1, 2).copy()
        totals = np.exp(scores, out=scores).sum(axis=2)
        scores /= totals[..., None]
        return scores, right - np.log(totals / scores.shape[1])


@one_blas_thread
def read_contrast(sample: Sample, seed: int | None, rival: float, most_members: int) -> Reading:
    """Training ends early where it has no prospect of passing the reading of its `rival`."""
    if sample.n_rows < MIN_ROWS:
        return Reading()
    sample = sample.shuffled(min(sample.n_rows, MAX_ROWS) // FOLDS * FOLDS, seed)
    if not (sample.varying(0) and sample.varying(1)):
        return Reading()
    sides = [features.straight(sample.side(side), features.tamed) for side in (0, 1)]
    if max(side.shape[1] for side in sides) > MAX_INPUTS:
        return Reading()
    rng, rows = np.random.default_rng(seed), np.arange(sample.n_rows).reshape(FOLDS, -1)
    members = [_best_towers(sides, rows, rival, rng)]
    held_out = _shares(members, sides, rows)
    if held_out.mean() > max(rival, 0) + WORTH_MORE and most_members > 1:
        members += [_best_towers(sides, rows, 0.0, rng) for _ in range(most_members - 1)]
        held_out = _shares(members, sides, rows)
    information, error = float(held_out.mean()), float(held_out.std() / np.sqrt(held_out.size))
    if information < max(3 * error, 6 / held_out.size):
        return Reading()
    flattery = _shares(members, sides, np.roll(rows, 1, axis=0)).mean() - information
    unseen = max(float(flattery), 0.0) + MISFIT * information**0.5
    return Reading(information, error, error / 5, unseen, "networks")


def _best_towers(
    sides: list[np.ndarray], rows: np.ndarray, rival: float, rng: np.random.Generator
) -> list[Tower]:
    """All folds stop at one step, so the choice rests on every row and adds next to no bias."""
    curve: list[float] = []
    for towers in train(sides, list(rows), lambda outputs, _: Contrast(*outputs).gradients(), rng):
        curve.append(_shares([towers], sides, rows[:, :RIVALS]).mean())
        if len(curve) == 1 or curve[-1] > max(curve[:-1]):
            best = towers
        pace = max(curve) - max(curve[:-PATIENCE], default=-np.inf)
        if pace < 0.001 or max(curve) + 2 * pace < rival:
            break
    return best


def _shares(members: list[list[Tower]], sides: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Each row's share of the bound, under the mean of the members' critics."""

    def joined(side: int, block: np.ndarray) -> np.ndarray:
        outputs = np.array([towers[side].forward(sides[side][block])[0] for towers in members])
        offsets, places = outputs[..., :1].mean(axis=0), outputs[..., 1:] / len(members) ** 0.5
        return np.concatenate([offsets, *places], axis=-1)

    blocks = np.array_split(rows, -(-rows.shape[1] // RIVALS), axis=1)
    shares = [Contrast(joined(0, block), joined(1, block)).shares() for block in blocks]
    return np.hstack(shares).astype(np.float64)


def read_thoroughly(sample: Sample, seed: int | None, members: int = 1) -> Reading:
    """The best reading by trees, reductions or networks."""
    best = read_best(sample)
    if len(sample.varying(0)) * len(sample.varying(1)) <= 1:
        return best
    return best_of([best, read_contrast(sample, seed, best.information, members)])
