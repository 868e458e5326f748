"""The one-to-one map from the trained latent values to R. It loses no information."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space, polar

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.references import LEVELS, onto_sphere
from keras_msrl.prediction.mixture_map import MixtureMap, learn_mixture_map

MIN_VARIANCE = 1e-5  # Whitening a smaller direction would only magnify rounding errors.
BLUR = 0.01  # Likewise bounds the slope where many rows share one latent value.
FINE_BLUR = 0.001  # Is enough for a network that is read in float64.
MIN_KNOT_GAP = 5e-4  # Likewise, where the outermost of few rows nearly coincide.
SQUASHED_SHARE = 1 / 64  # Beside a mixture, keeps apart the values far from all its pieces.
STEADYING = 1e-3  # The variance added where a new calibration is matched to an earlier one.
_ANGLES = 2 * np.pi * np.array([[0, *LEVELS, 1]])


@record
@dataclass
class Calibration:
    """An affine map. With a reference: any triangular map, then an increasing one of each axis."""

    centre: np.ndarray
    rotation: np.ndarray
    knots: np.ndarray | None = None  # (dim, K), rising from -1 to 1 on the squashed scale.
    quantiles: np.ndarray | None = None  # (dim, K): the reference's value at each knot.
    is_spherical: bool = False
    mixture: MixtureMap | None = None

    def apply(self, xp: Namespace, latent: Tensor) -> Tensor:
        values = self.aligned(xp, latent)
        if self.knots is None or self.quantiles is None:
            return values
        if self.is_spherical and values.shape[1] == 2:
            angles = _interpolate(xp, _turn(xp, values), self.knots[:1], _ANGLES)
            return xp.sin(angles + np.array([np.pi / 2, 0]))
        values = _interpolate(xp, self._within_one(xp, values), self.knots, self.quantiles)
        return onto_sphere(xp, values) if self.is_spherical else values

    def aligned(self, xp: Namespace, latent: Tensor) -> Tensor:
        return xp.matmul(latent - self.centre, self.rotation)

    def bounded(self, aligned: np.ndarray, blur: float) -> np.ndarray:
        """Blurred, and on the scale of the knots."""
        blurred = aligned + np.random.default_rng(0).uniform(-blur, blur, aligned.shape)
        # A circle has one coordinate, its angle, which can be matched exactly.
        is_circle = self.is_spherical and aligned.shape[1] == 2
        return np.tile(_turn(np, blurred), 2) if is_circle else self._within_one(np, blurred)

    def _within_one(self, xp: Namespace, aligned: Tensor) -> Tensor:
        squashed = _squash(xp, aligned)
        if self.mixture is None:
            return squashed
        return SQUASHED_SHARE * squashed + (1 - SQUASHED_SHARE) * self.mixture(xp, aligned)


def follow_reference(
    latent: np.ndarray,
    bank: np.ndarray,
    quantiles: np.ndarray,
    *,
    is_spherical: bool = False,
    turn: np.ndarray | None = None,
    pieces: int = 0,
    blur: float = BLUR,
) -> Calibration:
    """Give the latent values, after any `turn`, the reference's correlations and marginals.

    A mixture of so many `pieces` makes the coordinates independent first.
    """
    dim = latent.shape[1]
    centre, rotation = np.zeros(dim), np.eye(dim) if turn is None else turn
    if not is_spherical:
        centre, rotation = latent.mean(axis=0), rotation @ triangular_map(latent @ rotation, bank)
    aligned = (latent - centre) @ rotation
    mixture = learn_mixture_map(aligned, pieces, 3 * blur) if pieces else None
    partial = Calibration(centre, rotation, None, quantiles, is_spherical, mixture)
    return replace(
        partial, knots=_as_knots(np.quantile(partial.bounded(aligned, blur), LEVELS, axis=0).T)
    )


def triangular_map(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """To the covariance of `wanted`. It keeps the direction of the first, most useful axis."""
    return np.linalg.solve(*(np.linalg.cholesky(_covariance(each)).T for each in (values, wanted)))


def follow_earlier(
    earlier: Calibration, before: np.ndarray, after: np.ndarray, blur: float = BLUR
) -> Calibration:
    """For latent values that training has moved from `before` to `after`, on the same rows.

    R keeps its distribution on these rows, and each row stays as near as it can to where it was.
    If nothing has moved, the result is `earlier`.
    """
    old, new = (earlier.aligned(np, latent) for latent in (before, after))
    if earlier.is_spherical:
        turn = polar(new.T @ old / len(old) + STEADYING * np.eye(old.shape[1]))[0]
        moved = replace(earlier, rotation=earlier.rotation @ turn)
    else:
        rotation = earlier.rotation @ _nearest_map(new - new.mean(axis=0), old - old.mean(axis=0))
        centre = after.mean(axis=0) - np.linalg.solve(rotation.T, old.mean(axis=0))
        moved = replace(earlier, centre=centre, rotation=rotation)
    if earlier.knots is None:
        return moved
    was, now = (
        np.sort(earlier.bounded(values, blur), axis=0).T
        for values in (old, moved.aligned(np, after))
    )
    inner = earlier.knots[:, 1:-1]
    shifts = [np.interp(own, a, b - a) for own, a, b in zip(inner, was, now, strict=True)]
    return replace(moved, knots=_as_knots(inner + shifts))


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


def _nearest_map(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Of the linear maps that give centred `new` the covariance of `old`, the nearest to `old`."""
    # Few rows span few directions. The addition leaves the others as they are.
    own, wanted, shared = (
        left.T @ right / len(old) + STEADYING * np.eye(old.shape[1])
        for left, right in ((new, new), (old, old), (new, old))
    )
    whiten, colour = np.linalg.inv(np.linalg.cholesky(own)).T, np.linalg.cholesky(wanted).T
    return whiten @ polar(whiten.T @ shared @ colour.T)[0] @ colour


def _as_knots(inner: np.ndarray) -> np.ndarray:
    knots = np.pad(inner, ((0, 0), (1, 1)), constant_values=(-1, 1))
    floor = MIN_KNOT_GAP * np.arange(knots.shape[1])
    return np.maximum.accumulate(knots - floor, axis=1) + floor


def _covariance(values: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values, rowvar=False, bias=True)))
    return axes * np.maximum(variances, MIN_VARIANCE * max(1.0, variances[-1])) @ axes.T


def _squash(xp: Namespace, values: Tensor) -> Tensor:
    """The real line onto (-1, 1), so that the outer segments never run out."""
    return values / xp.sqrt(4 + values * values)


def _turn(xp: Namespace, points: Tensor) -> Tensor:
    """Rises from -1 to 1 with the angle of a point in the plane. ONNX has no float64 arctangent."""
    across, up = points[:, :1], points[:, 1:]
    slant = across / xp.sum(xp.abs(points), axis=1, keepdims=True)
    return 0.5 * xp.sign(up) * (1 - slant)


def _interpolate(xp: Namespace, values: Tensor, knots: Tensor, targets: Tensor) -> Tensor:
    """`numpy.interp` for each column, in operations that every runtime has."""
    starts, ends = knots[:, :-1], knots[:, 1:]
    slopes = (targets[:, 1:] - targets[:, :-1]) / (ends - starts)
    inside = xp.minimum(xp.maximum(xp.expand_dims(values, -1), starts), ends)
    return targets[:, 0] + xp.sum((inside - starts) * slopes, axis=-1)
