"""The one-to-one map from the trained latent values to R. It loses no information."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from keras_msrl.formulas import Namespace, Tensor, onto_sphere
from keras_msrl.records import record
from keras_msrl.references import LEVELS

MIN_VARIANCE = 1e-5  # Whitening a smaller direction would only magnify rounding errors.
BLUR = 0.01  # Likewise bounds the slope where many rows share one latent value.
SPHERE_ROUNDS = 3


@record
@dataclass
class Calibration:
    """An affine map, then (with a reference) an increasing map of each coordinate."""

    centre: np.ndarray
    rotation: np.ndarray
    knots: np.ndarray | None = None  # (dim, K), rising from -1 to 1 on the squashed scale.
    quantiles: np.ndarray | None = None  # (dim, K): the reference's value at each knot.
    is_spherical: bool = False

    def apply(self, xp: Namespace, latent: Tensor) -> Tensor:
        values = xp.matmul(latent - self.centre, self.rotation)
        if self.knots is None or self.quantiles is None:
            return values
        starts, ends = self.knots[:, :-1], self.knots[:, 1:]
        slopes = (self.quantiles[:, 1:] - self.quantiles[:, :-1]) / (ends - starts)
        inside = xp.minimum(xp.maximum(xp.expand_dims(_squash(xp, values), -1), starts), ends)
        values = self.quantiles[:, 0] + xp.sum((inside - starts) * slopes, axis=-1)
        return onto_sphere(xp, values) if self.is_spherical else values


def follow_reference(
    latent: np.ndarray, bank: np.ndarray, quantiles: np.ndarray, *, is_spherical: bool
) -> Calibration:
    """Give the latent values the reference's correlations, and then its marginals."""
    dim = latent.shape[1]
    centre, rotation = np.zeros(dim), np.eye(dim)
    if not is_spherical:
        # Triangular factors keep the first coordinate, which the linear read-out leans on.
        own, wanted = (np.linalg.cholesky(_covariance(part)).T for part in (latent, bank))
        centre, rotation = latent.mean(axis=0), np.linalg.solve(own, wanted)
    values = (latent - centre) @ rotation
    values += np.random.default_rng(0).uniform(-BLUR, BLUR, values.shape)
    levels = np.tile(LEVELS, (dim, 1))
    calibration = Calibration(centre, rotation, _knots(values, levels), quantiles, is_spherical)
    # Returning to the sphere disturbs the marginals again, so the knots aim off by what is left.
    for _ in range(SPHERE_ROUNDS if is_spherical else 0):
        r = calibration.apply(np, latent[:: 1 + len(latent) // 5000])
        levels += LEVELS - (r[:, :, None] <= quantiles[:, 1:-1]).mean(axis=0)
        levels = np.sort(np.clip(levels, 0, 1), axis=1)
        calibration.knots = _knots(values, levels)
    return calibration


def _knots(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    inner = np.array([np.quantile(*pair) for pair in zip(values.T, levels, strict=True)])
    knots = np.pad(_squash(np, inner), ((0, 0), (1, 1)), constant_values=(-1, 1))
    return knots + 1e-6 * np.arange(knots.shape[1])  # Distinct even in float32.


def order_by_usefulness(
    latent: np.ndarray, values: np.ndarray, slices: list[np.ndarray]
) -> Calibration:
    """Whiten, and rotate so that each coordinate says less about the response than the last.

    The best linear predictors of the continuous columns `values` become coordinates. The rest
    are the directions whose means differ most between the `slices` of each column.
    """
    centre = latent.mean(axis=0)
    whitening = np.linalg.inv(np.linalg.cholesky(_covariance(latent)).T)
    white = (latent - centre) @ whitening
    between = np.zeros((latent.shape[1],) * 2)
    for labels in slices:
        sums = np.stack([np.bincount(labels, coordinate) for coordinate in white.T])
        between += sums / np.maximum(np.bincount(labels), 1) @ sums.T
    linear = np.linalg.svd(white.T @ values, full_matrices=False)[0]
    rest = null_space(linear.T)
    directions = np.hstack([linear, rest @ np.linalg.eigh(rest.T @ between @ rest)[1]])
    directions = directions[:, np.argsort(-np.diag(directions.T @ between @ directions))]
    rising = np.where(slices[0] @ white @ directions < 0, -1, 1)
    return Calibration(centre, whitening @ directions * rising)


def _covariance(values: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values, rowvar=False, bias=True)))
    return axes * np.maximum(variances, MIN_VARIANCE * max(1.0, variances[-1])) @ axes.T


def _squash(xp: Namespace, values: Tensor) -> Tensor:
    """The real line onto (-1, 1), so that the outer segments never run out."""
    return values / xp.sqrt(4 + values * values)
