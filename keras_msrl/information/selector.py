"""`select_columns` as a step of a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_msrl.information.selection import ALPHA, MAX_CHOSEN, select_columns


class ColumnSelector(SelectorMixin, BaseEstimator):
    """Keeps the columns that `select_columns` chooses. Its frame is `selection_`."""

    def __init__(
        self, *, alpha: float = ALPHA, max_columns: int = MAX_CHOSEN, random_state: Any = 0
    ) -> None:
        self.alpha = alpha
        self.max_columns = max_columns
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        if is_frame := hasattr(X, "columns"):  # Each of its columns keeps its own type.
            validate_data(self, X, y, skip_check_array=True)
        else:
            options = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
            X = validate_data(
                self, X, y, validate_separately=(options, {"dtype": None, "ensure_2d": False})
            )[0]
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        self.selection_ = select_columns(X, y, seed, alpha=self.alpha, max_columns=self.max_columns)
        names = X.columns if is_frame else range(self.n_features_in_)
        self.support_ = np.array([name in self.selection_.index for name in names])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
