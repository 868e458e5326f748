"""Linear reduction from the moments of X within slices of the response."""

import numpy as np

from keras_msrl._utils.checks import check_count
from keras_msrl.baselines.base import Reducer, Sample, orient
from keras_msrl.metrics import rv_coefficient

SLICE_COUNTS = (5, 10, 15, 20, 25, 30)  # Appendix D.3.


def slice_rows(y: np.ndarray, n_slices: int) -> list[np.ndarray]:
    """Rows in runs of about n / n_slices by increasing y. Tied responses stay together."""
    ends = np.cumsum(np.unique(y, return_counts=True)[1])[:-1]
    cuts = list(ends)
    if len(ends) >= n_slices:
        size, cuts, start = len(y) // n_slices, [], 0
        while (next_end := np.searchsorted(ends, start + size)) < len(ends):
            start = ends[next_end]
            if 2 * (len(y) - start) >= size:  # A small remainder joins the slice before it.
                cuts.append(start)
        # Where one value holds nearly every row, the rest still make a slice of their own.
        cuts = cuts or [ends[np.abs(ends - len(y) / 2).argmin()]]
    return np.split(np.argsort(y, kind="stable"), cuts)


def _whitener(centred: np.ndarray) -> np.ndarray:
    """Maps centred rows to identity covariance, leaving out constant and collinear directions."""
    scale = np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf)
    standard = centred / scale
    variances, axes = np.linalg.eigh(standard.T @ standard / len(centred))
    kept = variances > 1e-12 * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept]) / scale[:, None]


class _Sliced(Reducer):
    def __init__(
        self, n_components: int = 1, *, n_slices: int | str = "auto", response: str = "auto"
    ) -> None:
        self.n_components = n_components
        self.n_slices = n_slices
        self.response = response

    def _slice_matrix(self, z: np.ndarray) -> np.ndarray:
        """One slice's term, from its whitened rows."""
        raise NotImplementedError

    def _fit(self, train: Sample, validation: Sample | None) -> None:
        if self.n_slices != "auto":
            check_count("n_slices", self.n_slices, least=2)
        if train.y.shape[1] != 1:
            raise ValueError(
                f"Slicing needs one response column. Received {train.y.shape[1]}: "
                "use GSIR or GSAVE."
            )
        if train.categorical:
            self.n_slices_ = int(train.y.max()) + 1
        elif self.n_slices == "auto":
            self.n_slices_ = self._best_slice_count(train, validation)
        else:
            self.n_slices_ = int(self.n_slices)
        [(eigenvalues, directions)] = self._solve(train, (self.n_slices_,))
        if len(eigenvalues) < self.n_components:
            raise ValueError(
                f"`n_components` is {self.n_components}, but X has only {len(eigenvalues)} "
                "linearly independent columns."
            )
        self.mean_ = train.x.mean(axis=0)
        self.eigenvalues_, self.components_ = eigenvalues, orient(directions).T

    def _solve(self, train: Sample, counts: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The leading eigenvalues and directions for each slice count, whitening only once."""
        centred = train.x - train.x.mean(axis=0)
        whitener = _whitener(centred)
        z, solutions = centred @ whitener, []
        for count in counts:
            slices = slice_rows(train.y[:, 0], count)
            matrix = np.zeros((z.shape[1], z.shape[1]))
            for rows in slices:
                matrix += len(rows) / len(z) * self._slice_matrix(z[rows])
            values, vectors = np.linalg.eigh(matrix)
            top = slice(None, -self.n_components - 1, -1)
            solutions.append((values[top], whitener @ vectors[:, top]))
        return solutions

    def _best_slice_count(self, train: Sample, validation: Sample | None) -> int:
        if validation is None:
            order = np.argsort(train.y[:, 0], kind="stable")
            if len(order) < 2 * SLICE_COUNTS[0]:
                return SLICE_COUNTS[0]
            # Every fifth row by response: a stratified split that needs no seed.
            held_out = np.arange(len(order)) % 5 == 2
            train, validation = train.rows(order[~held_out]), train.rows(order[held_out])
        scores = [
            rv_coefficient(validation.x @ directions, validation.y)
            for _, directions in self._solve(train, SLICE_COUNTS)
        ]
        return SLICE_COUNTS[int(np.argmax(scores))]

    def _transform(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean_) @ self.components_.T


class SIR(_Sliced):
    """Sliced inverse regression: the directions along which the mean of X moves with y.

    `n_slices="auto"` takes the count among 5, 10, ..., 30 with the best held-out RV coefficient.
    Fitting sets `components_` (n_components, n_features), `eigenvalues_` and `n_slices_`.
    """

    def _slice_matrix(self, z: np.ndarray) -> np.ndarray:
        mean = z.mean(axis=0)
        return np.outer(mean, mean)


class SAVE(_Sliced):
    """Sliced average variance estimation: the directions along which the spread of X moves with y.

    Options and attributes are those of `SIR`.
    """

    def _slice_matrix(self, z: np.ndarray) -> np.ndarray:
        centred = z - z.mean(axis=0)
        change = np.eye(z.shape[1]) - centred.T @ centred / len(z)
        return change @ change
