"""Ridge and logistic regression for each member, with one penalty that is chosen out of fold."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.data.axes import Axes
from keras_msrl.data.batch import Batch
from keras_msrl.data.responses import Response
from keras_msrl.data.weights import or_ones

PENALTIES = 32 / 4.0 ** np.arange(15)
MILD_PENALTY = 5e-3  # A network finds the directions that this leaves, but not the fainter ones.
MAX_ITERATIONS = 40
MAX_OUTPUTS = 64
MAX_SCORES = 400_000  # Rows times outputs times members.


class Likelihood:
    """Of linear scores: standardised values, and then each column's logits beyond its shares."""

    def __init__(self, response: Response, batch: Batch) -> None:
        targets, self._grids = batch.response, len(response.grids)
        self._values = None if targets.continuous is None else targets.continuous.value.T
        ends = self._grids + np.cumsum([0, *response.layout.classes])
        self.class_spans = [slice(*pair) for pair in pairwise(ends)]
        self._classes = [
            (np.log(own.shares)[:, None], np.arange(len(own.shares))[:, None] == codes)
            for own, codes in zip(
                response.classes, () if targets.classes is None else targets.classes.T, strict=True
            )
        ]
        columns = (len(response.summaries), 1)
        present = np.ones(columns) if targets.present is None else targets.present.T
        self.weights = present * or_ones(batch.weight, targets.rows)  # (columns, n)
        self.outputs = int(ends[-1])

    def __call__(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For scores (..., outputs, n), the weighted loss of each row, and its gradient."""
        losses, slopes = np.zeros_like(scores[..., 0, :]), np.empty_like(scores)
        if self._values is not None:
            errors = scores[..., : self._grids, :] - self._values
            slopes[..., : self._grids, :] = weighted = errors * self.weights[: self._grids]
            losses += np.sum(errors * weighted, axis=-2) / 2
        columns = zip(self.class_spans, self._classes, self.weights[self._grids :], strict=True)
        for span, (log_shares, one_hot), weight in columns:
            logits = scores[..., span, :] + log_shares
            logits -= logits.max(axis=-2, keepdims=True)
            odds = np.exp(logits)
            total = odds.sum(axis=-2, keepdims=True)
            losses += weight * (np.log(total[..., 0, :]) - np.sum(logits * one_hot, axis=-2))
            slopes[..., span, :] = (odds / total - one_hot) * weight
        return losses, slopes


@dataclass
class LinearModels:
    weights: np.ndarray  # (members, outputs, features + 1)
    axes: Axes
    penalty: float
    loss: float  # Of a held-out row.
    explained: float  # The share of a constant guess's held-out loss that the models save.
    faint_gain: float  # The share of the held-out loss that a penalty below the mild one saves.


@one_blas_thread
def fit_linear(
    response: Response, features: np.ndarray, batch: Batch, is_left_out: np.ndarray
) -> LinearModels:
    """`is_left_out` has shape (members, n). Each penalty starts from the last one's solution."""
    likelihood, axes = Likelihood(response, batch), Axes.of(features)
    members, rows = is_left_out.shape
    scores = np.vstack([axes.directions @ (features - axes.centre).T, np.ones(rows)])
    shares = ~is_left_out / (~is_left_out @ likelihood.weights.mean(axis=0))[:, None]
    shape = (members, likelihood.outputs, len(scores))
    curvature = np.append(axes.variances, 1.0) * (1 if response.grids else 0.1)

    def predicted(weights: np.ndarray) -> np.ndarray:
        return (weights.reshape(-1, shape[2]) @ scores).reshape(members, -1, rows)

    def objective(flat: np.ndarray, steps: np.ndarray, penalties: np.ndarray) -> tuple:
        weights = flat.reshape(shape) * steps
        losses, slopes = likelihood(predicted(weights))
        gradient = ((slopes * shares[:, None]).reshape(-1, rows) @ scores.T).reshape(shape)
        total = np.sum(losses * shares) + np.sum(penalties * weights**2) / 2
        return total, ((gradient + penalties * weights) * steps).ravel()

    def held_out_loss(weights: np.ndarray) -> float:
        mass = np.sum(is_left_out @ likelihood.weights.mean(axis=0))
        return max(np.sum(likelihood(predicted(weights))[0] * is_left_out) / mass, 1e-30)

    weights, held_out, solutions = np.zeros(shape), [], []
    for penalty in PENALTIES:
        penalties = np.append(np.full(len(axes.variances), penalty), 0.0)
        steps = 1 / np.sqrt(curvature + penalties)  # So that all directions converge alike.
        found = minimize(
            objective,
            (weights / steps).ravel(),
            (steps, penalties),
            "L-BFGS-B",
            jac=True,
            options={"maxiter": MAX_ITERATIONS, "ftol": 1e-7, "maxcor": 6},
        )
        solutions.append(weights := found.x.reshape(shape) * steps)
        held_out.append(held_out_loss(weights))
        # The loss can stand still, and then fall once the penalty frees a fainter direction.
        hope = 1 - 1e-5 if penalty < curvature.min() else 1.1
        if len(held_out) > 3 and min(held_out[-2:]) >= hope * min(held_out[:-2]):
            break
    best, mild = int(np.argmin(held_out)), min(held_out[: int(np.sum(PENALTIES >= MILD_PENALTY))])
    chosen = axes.on_features(solutions[best][..., :-1], solutions[best][..., -1:])
    loss, constant = held_out[best], held_out_loss(np.zeros(shape))
    return LinearModels(
        chosen, axes, PENALTIES[best], loss, max(0.0, 1 - loss / constant), 1 - loss / mild
    )
