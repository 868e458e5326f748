"""GSIR and GSAVE of Lee, Li and Chiaromonte: the sliced methods in a Gaussian kernel's space.

C centres columns, and a ridge e adds e times a matrix's largest eigenvalue to its diagonal.
The response's Gram matrix has low numerical rank, so it is only ever used through a thin factor,
and the one cubic step is a Cholesky factorisation on the side of X.
"""

import itertools
from numbers import Real

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone

from keras_msrl.baselines.base import Reducer, Sample, orient
from keras_msrl.metrics import average_prediction_error

GCV_RIDGES = np.logspace(-8, 0, 33)
HOLDOUT_RIDGES_X = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
HOLDOUT_RIDGES_Y = (0.03, 0.1, 0.3)
TUNING_ROWS = 1000  # The size of the paper's validation sets.
_PEAK_MATRICES = 3
_BLOCK_ROWS = 1000
_NEGLIGIBLE = 1e-12


def _gamma(points: np.ndarray, rho: float) -> float:
    """rho / (2 s^2), where s is the mean distance between two of the points."""
    spread = pdist(points).mean()
    return rho / (2 * spread**2) if spread > 0 else 0.0


def _gaussian(a: np.ndarray, b: np.ndarray, gamma: float) -> np.ndarray:
    gram = cdist(a, b, "sqeuclidean")
    gram *= -gamma
    return np.exp(gram, out=gram)


def _response_factor(sample: Sample, rho: float) -> np.ndarray:
    """A thin F whose F F' is the response's Gram matrix, up to rounding."""
    if sample.categorical:
        return (sample.y == np.unique(sample.y)).astype(np.float64)
    gram = _gaussian(sample.y, sample.y, _gamma(sample.y, rho))
    pivoted, pivots, rank, _ = linalg.lapack.dpstrf(gram.T, _NEGLIGIBLE, lower=1, overwrite_a=1)
    return np.tril(pivoted[:, :rank])[np.argsort(pivots)]


def _smoother_factor(factor: np.ndarray, ridge: float) -> np.ndarray:
    """Z with Z Z' = A (A with the ridge)^-1, for A = factor factor'. No ridge: a projection."""
    axes, singular, _ = linalg.svd(factor, full_matrices=False)
    values = (singular / singular[0]) ** 2
    kept = values > _NEGLIGIBLE * (ridge or 1)
    return axes[:, kept] * np.sqrt(values[kept] / (values[kept] + ridge))


def _top_eigenpairs(matrix: np.ndarray | LinearOperator, count: int) -> tuple[np.ndarray, ...]:
    start = np.random.default_rng(0).normal(size=matrix.shape[0])  # ARPACK's own start is random.
    values, vectors = eigsh(matrix, count, which="LA", v0=start, tol=1e-10)
    return values[::-1], vectors[:, ::-1]


def _ridged_cholesky(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """The lower Cholesky factor of a symmetric matrix with a ridge, in that matrix's memory."""
    matrix[np.diag_indices_from(matrix)] += ridge * _top_eigenpairs(matrix, 1)[0][0]
    return linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _gcv_ridge(gram: np.ndarray, target: np.ndarray) -> float:
    """The ridge with the least generalised cross-validation error in smoothing `target`."""
    values, axes = linalg.eigh(gram, driver="evd")
    ridges = GCV_RIDGES[:, None] * values[-1]
    residual = ridges / (np.maximum(values, 0) + ridges)  # The eigenvalues of I - H.
    errors = residual**2 @ np.sum((axes.T @ target) ** 2, axis=1) / residual.mean(axis=1) ** 2
    return float(GCV_RIDGES[np.argmin(errors)])


class _Kernel(Reducer):
    _default_tuning: str

    def __init__(
        self,
        n_components: int = 1,
        *,
        ridge_x: float | str = "auto",
        ridge_y: float | str = "auto",
        tuning: str = "auto",
        rho_x: float = 1.0,
        rho_y: float = 1.0,
        response: str = "auto",
        max_memory_gb: float = 4.0,
    ) -> None:
        self.n_components = n_components
        self.ridge_x = ridge_x
        self.ridge_y = ridge_y
        self.tuning = tuning
        self.rho_x = rho_x
        self.rho_y = rho_y
        self.response = response
        self.max_memory_gb = max_memory_gb

    def _solve(self, gram: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, ...]:
        """Eigenvalues and kernel weights, from K_X C (free to overwrite) and a factor of K_Y."""
        raise NotImplementedError

    def _fit(self, train: Sample, validation: Sample | None) -> None:
        self._check_options()
        if self.n_components >= len(train.x):
            raise ValueError(
                f"`n_components` must be below the number of rows, {len(train.x)}. "
                f"Received: {self.n_components}"
            )
        self._check_memory(len(train.x))
        self._fit_with(train, *self._ridges(train, validation))

    def _fit_with(self, train: Sample, ridge_x: float, ridge_y: float) -> None:
        self.ridge_x_, self.ridge_y_ = ridge_x, ridge_y
        response = _response_factor(train, self.rho_y)
        self.X_fit_, self.gamma_ = train.x.copy(), _gamma(train.x, self.rho_x)
        gram = _gaussian(train.x, train.x, self.gamma_)
        kernel_mean = gram.mean(axis=1)
        gram -= kernel_mean[:, None]
        self.eigenvalues_, weights = self._solve(gram, response)
        self.dual_coef_ = orient(weights)
        self.intercept_ = -kernel_mean @ self.dual_coef_

    def _check_options(self) -> None:
        if self.tuning not in ("auto", "gcv", "holdout"):
            raise ValueError(
                f'`tuning` must be "auto", "gcv" or "holdout". Received: {self.tuning!r}'
            )
        for name in ("ridge_x", "ridge_y", "rho_x", "rho_y", "max_memory_gb"):
            value = getattr(self, name)
            tuned = value == "auto" and name.startswith("ridge")
            if not tuned and not (isinstance(value, Real) and float(value) > 0):
                raise ValueError(f"`{name}` must be a positive number. Received: {value!r}")

    def _check_memory(self, rows: int, matrices: int = _PEAK_MATRICES) -> None:
        gigabytes = matrices * 8 * rows**2 / 1e9
        if gigabytes > self.max_memory_gb:
            fitting = int(rows * np.sqrt(self.max_memory_gb / gigabytes))
            raise ValueError(
                f"{type(self).__name__} needs about {gigabytes:,.1f} GB for {rows:,} rows. Pass at "
                f"most {fitting:,} rows, or raise `max_memory_gb` from {self.max_memory_gb}."
            )

    def _ridges(self, train: Sample, validation: Sample | None) -> tuple[float, float]:
        given = (self.ridge_x, 0.0 if train.categorical else self.ridge_y)
        ridge_x, ridge_y = (None if ridge == "auto" else float(ridge) for ridge in given)
        if ridge_x is not None and ridge_y is not None:
            return ridge_x, ridge_y
        order = np.random.default_rng(0).permutation(len(train.x))
        if (self._default_tuning if self.tuning == "auto" else self.tuning) == "gcv":
            return self._gcv_ridges(validation or train.rows(order[:TUNING_ROWS]), ridge_x, ridge_y)
        if validation is None:
            held_out, order = np.split(order, [min(len(order) // 3, TUNING_ROWS)])
            validation = train.rows(held_out)
        return self._holdout_ridges(train.rows(order[:TUNING_ROWS]), validation, ridge_x, ridge_y)

    def _gcv_ridges(
        self, sample: Sample, ridge_x: float | None, ridge_y: float | None
    ) -> tuple[float, float]:
        self._check_memory(len(sample.x), 2 * _PEAK_MATRICES)
        gram_x = _gaussian(sample.x, sample.x, _gamma(sample.x, self.rho_x))
        factor = _response_factor(sample, self.rho_y)
        gram_y = factor @ factor.T
        return (
            _gcv_ridge(gram_x, gram_y) if ridge_x is None else ridge_x,
            _gcv_ridge(gram_y, gram_x) if ridge_y is None else ridge_y,
        )

    def _holdout_ridges(
        self, train: Sample, validation: Sample, ridge_x: float | None, ridge_y: float | None
    ) -> tuple[float, float]:
        if len(train.x) <= max(self.n_components, 2):
            raise ValueError(
                f"{len(train.x)} rows are left for tuning, too few for {self.n_components} "
                "components: set `ridge_x` and `ridge_y`."
            )
        trial = clone(self)
        y = _response_factor(validation, self.rho_y) if validation.categorical else validation.y

        def error(ridges: tuple[float, float]) -> float:
            trial._fit_with(train, *ridges)
            r = trial._transform(validation.x)
            return average_prediction_error(r, y, r, y)

        candidates = itertools.product(
            HOLDOUT_RIDGES_X if ridge_x is None else [ridge_x],
            HOLDOUT_RIDGES_Y if ridge_y is None else [ridge_y],
        )
        return min(candidates, key=error)

    def _transform(self, x: np.ndarray) -> np.ndarray:
        blocks = np.split(x, range(_BLOCK_ROWS, len(x), _BLOCK_ROWS))
        parts = [_gaussian(block, self.X_fit_, self.gamma_) @ self.dual_coef_ for block in blocks]
        return np.vstack(parts) + self.intercept_


class GSIR(_Kernel):
    """Generalised sliced inverse regression: functions of X whose mean moves with y.

    `tuning` chooses each ridge left at "auto": "gcv" (the default here) by generalised
    cross-validation, "holdout" by a linear read-out's error. A larger `rho` narrows a kernel.
    Fitting sets `eigenvalues_`, `ridge_x_` and `ridge_y_`. A response with k distinct values
    determines at most k - 1 components, and any further ones are zero.
    """

    _default_tuning = "gcv"

    def _solve(self, gram: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, ...]:
        gram -= gram.mean(axis=0)
        z = _smoother_factor(response - response.mean(axis=0), self.ridge_y_)
        projected = gram @ z
        cholesky = (_ridged_cholesky(gram, self.ridge_x_), True)
        # The candidate matrix is (S Z)(S Z)', so a thin SVD of S Z gives its eigenvectors.
        smoothed = linalg.cho_solve(cholesky, projected, check_finite=False)
        vectors, singular, _ = linalg.svd(smoothed, full_matrices=False)
        count = min(self.n_components, len(singular))
        weights = linalg.cho_solve(cholesky, vectors[:, :count], check_finite=False)
        padding = (0, self.n_components - count)
        return (
            np.pad(singular[:count] ** 2, padding),
            np.pad(weights - weights.mean(axis=0), ((0, 0), padding)),
        )


class GSAVE(_Kernel):
    """Generalised sliced average variance estimation: functions of X whose spread moves with y.

    Options and attributes are those of `GSIR`, but tuning defaults to "holdout". The small
    `ridge_y` that "gcv" picks lets a few extreme responses take over the leading components.
    """

    _default_tuning = "holdout"

    def _solve(self, gram: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, ...]:
        n = len(gram)
        # L'L = 11' + K_Y^2 for L, the Gram matrix under a row of ones; and K_Y = F F'.
        squared_root = response @ np.linalg.qr(response).R.T
        z = _smoother_factor(np.column_stack([np.ones(n), squared_root]), self.ridge_y_)
        diagonal, core, cross = _variance_terms(z)
        # C removes the row of ones on the side of X, and any square root whitens alike.
        cholesky = _ridged_cholesky(gram @ gram.T, self.ridge_x_)

        def unwhiten(v: np.ndarray, trans: str) -> np.ndarray:
            return linalg.solve_triangular(cholesky, v, trans, lower=True, check_finite=False)

        def apply(v: np.ndarray) -> np.ndarray:
            u = gram.T @ unwhiten(v.ravel(), "T")
            scores = z.T @ u
            middle = diagonal * u + z @ (core @ scores - cross.T @ u) - cross @ scores
            return unwhiten(gram @ middle, "N")

        operator = LinearOperator((n, n), apply, dtype=np.float64)
        values, vectors = _top_eigenpairs(operator, self.n_components)
        return values, unwhiten(vectors, "T")


def _variance_terms(z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """GSAVE's middle matrix for the smoother P = Z Z', as diag(d) + Z H Z' - E Z' - Z E'."""
    n, inner, totals = len(z), z.T @ z, z.sum(axis=0)
    row_sums, row_squares = z @ totals, np.sum(z @ inner * z, axis=1)
    diagonal = 1 / n - 2 * row_sums / n + row_squares
    weights = 2 * row_sums / n + row_squares - row_sums**2 / n
    blocks = np.split(z, range(_BLOCK_ROWS, n, _BLOCK_ROWS))
    cross = np.vstack([(block @ z.T) ** 2 @ z for block in blocks])
    return diagonal, inner / n + z.T @ (weights[:, None] * z), cross
