"""What the four baselines share: input checks, and scikit-learn's contract."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_msrl._utils.checks import check_count


class Sample(NamedTuple):
    """Predictors, and the response as a matrix: numbers, or one column of class codes."""

    x: np.ndarray
    y: np.ndarray
    categorical: bool

    def rows(self, index: np.ndarray) -> "Sample":
        return Sample(self.x[index], self.y[index], self.categorical)


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    n_components: int
    response: str

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        validation_data: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Self:
        """Learn the components. Options set to "auto" are tuned on `validation_data` if given."""
        check_count("n_components", self.n_components, least=1)
        if self.response not in ("auto", "continuous", "categorical"):
            raise ValueError(
                '`response` must be "auto", "continuous" or "categorical". '
                f"Received: {self.response!r}"
            )
        train = self._sample(X, y, reset=True)
        validation = None if validation_data is None else self._sample(*validation_data)
        self._fit(train, validation)
        self._n_features_out = self.n_components
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The components, of shape (n, n_components), centred on the training rows."""
        check_is_fitted(self, "_n_features_out")
        return self._transform(validate_data(self, X, reset=False, dtype=np.float64))

    def _fit(self, train: Sample, validation: Sample | None) -> None:
        raise NotImplementedError

    def _transform(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _sample(self, X: ArrayLike, y: ArrayLike, reset: bool = False) -> Sample:
        x, response = validate_data(
            self, X, y, reset=reset, dtype=np.float64, multi_output=True, ensure_min_samples=2
        )
        response = response.reshape(len(x), -1)
        categorical = self.response == "categorical" or (
            self.response == "auto" and isinstance(response[0, 0], str | bytes | bool | np.bool_)
        )
        if categorical:
            response = np.unique(response.astype(str), axis=0, return_inverse=True)[1]
        sample = Sample(x, response.astype(np.float64).reshape(len(x), -1), categorical)
        for name, values in (("X", sample.x), ("y", sample.y)):
            if (values == values[0]).all():
                raise ValueError(f"`{name}` is constant, so there is nothing to learn from it.")
        return sample

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def orient(vectors: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive, since a solver leaves the sign open."""
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=0)[None], axis=0)
    return vectors * np.sign(largest)
