"""scikit-learn estimators. Only `fit` and `export` load TensorFlow."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from keras_msrl import model_file
from keras_msrl.columns import Table, as_table
from keras_msrl.conditional import Conditional, check_levels
from keras_msrl.dimension import select_dimension
from keras_msrl.importance import permutation_importance
from keras_msrl.options import MAX_DIM, as_columns, check_count
from keras_msrl.references import reference_name
from keras_msrl.significance import is_nothing_found
from keras_msrl.training_data import Dataset, as_response

_SAVED = (
    "predictor_",
    "mutual_information_",
    "found_information_",
    "history_",
    "dimension_selection_",
)


class _Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _export_output = "representation"

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        reference: Any = "uniform",
        condition_on: Any = None,
        hidden: Sequence[int] | None = None,
        max_steps: int | None = None,
        monitor: str = "information",
        n_restarts: int = 1,
        strategy: Any = None,
        random_state: Any = None,
        verbose: bool = True,
    ) -> None:
        self.n_components = n_components
        self.reference = reference
        self.condition_on = condition_on
        self.hidden = hidden
        self.max_steps = max_steps
        self.monitor = monitor
        self.n_restarts = n_restarts
        self.strategy = strategy
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, groups: Any = None, validation_data: Any = None, callbacks: Any = None
    ) -> Self:
        """Learn from a table X and y of shape (n,) or (n, columns).

        Rows are held out for early stopping, with duplicates and `groups` kept together, unless
        `validation_data=(X, y)` is given. `callbacks` are Keras callbacks.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        table, (y, kinds) = _check_table(X), self._check_response(as_response(y))
        dim: Any = self.n_components
        if dim != "auto":
            check_count("n_components", dim, most=MAX_DIM)
        seed = int(check_random_state(self.random_state).randint(2**31 - 2**16))
        split = Dataset(table, y, kinds, groups).split(np.random.default_rng(seed), validation_data)
        from keras_msrl.table_fitting import trained

        selection, context = None, as_columns(self.condition_on)
        if dim == "auto":
            # Only the training rows choose, so that the held-out figure stays honest.
            selection = select_dimension(
                *split.training_data(),
                seed=seed,
                groups=None if groups is None else np.asarray(groups)[split.rows],
                response=split.kinds,
                condition_on=context,
                hidden=self.hidden,
                max_steps=self.max_steps,
                verbose=self.verbose,
            )
            dim = max(selection.dim, 2 if reference_name(self.reference) == "sphere" else 1)
        with trained(
            split,
            dim,
            seed=seed,
            condition_on=context,
            model_options={"reference": self.reference, "hidden": self.hidden},
            strategy=self.strategy,
            progress=self.verbose,
            steps=self.max_steps,
            monitor=self.monitor,
            n_restarts=self.n_restarts,
            callbacks=callbacks or (),
        ) as result:
            self.mutual_information_ = max(0.0, result.information(*split.held_out))
        self.found_information_ = not is_nothing_found(
            self.mutual_information_, len(split.held_out[0])
        )
        self.predictor_, self.history_ = result.predictor, result.history
        self.dimension_selection_ = selection
        return self._describe_fit()

    def transform(self, X: Any) -> np.ndarray:
        """R(X), of shape (n, n_components_)."""
        table = self._check_new(X)
        return self.predictor_.transform(table)

    def conditional(self, X: Any) -> Conditional:
        """The distribution of y given R(X): `.mean()`, `.quantiles(levels)`, `.probabilities()`."""
        table = self._check_new(X)
        return self.predictor_.conditional(table)

    def permutation_importance(
        self, X: Any, y: Any, *, n_repeats: int = 15, random_state: int = 0
    ) -> pd.DataFrame:
        """The nats about y that are lost without each column. Pass rows unseen in training."""
        table, repeats = self._check_new(X), check_count("n_repeats", n_repeats)
        return permutation_importance(self.predictor_, table, y, repeats=repeats, seed=random_state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `keras_msrl.load` opens."""
        check_is_fitted(self)
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        parameters = self.get_params() | {
            "reference": reference_name(self.reference),
            "condition_on": list(as_columns(self.condition_on)) or None,
            "random_state": seed,
            "strategy": None,
        }
        fitted = {name: getattr(self, name) for name in _SAVED}
        kind = next(cls for cls in _CLASSES if isinstance(self, cls)).__name__
        model_file.write(path, {"estimator": kind, "parameters": parameters, "fitted": fitted})

    def export(
        self,
        path: str | os.PathLike[str],
        format: str = "onnx",
        *,
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
    ) -> None:
        """Write "onnx" or "tf_saved_model", with one input per column, or "x" for an array.

        `quantiles` are the levels of a regressor's output of that name.
        """
        check_is_fitted(self)
        from keras_msrl.exporting import Graph, export

        predictor, wanted = self.predictor_, self._export_output
        levels = check_levels(quantiles).reshape(-1).tolist()
        outputs = partial(predictor.outputs, wanted=wanted, levels=levels)
        details: dict[str, Any] = {"response": predictor.response.names}
        if wanted == "prediction":
            details["quantile_levels"] = levels
        elif wanted == "probabilities":
            details["classes"] = self.classes_.tolist()
        encoding = predictor.encoding
        graph = Graph(
            encoding,
            outputs,
            expected=lambda table: outputs(np, *encoding.read(encoding.select(table))),
            by_column=encoding.named or bool(encoding.categorical),
            details=details,
        )
        export(graph, path, format)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _check_response(self, y: Any) -> tuple[Any, Any]:
        """The response to train on, and its kind."""
        raise NotImplementedError

    def _check_new(self, X: Any) -> Table:
        if not hasattr(self, "predictor_"):
            check_is_fitted(self)
        table = _check_table(X)
        is_by_name = self.predictor_.encoding.named and isinstance(table, pd.DataFrame)
        if not is_by_name and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _describe_fit(self) -> Self:
        encoding = self.predictor_.encoding
        self.n_components_ = self._n_features_out = self.predictor_.dim
        self.n_features_in_ = len(encoding.columns)
        self.__dict__.pop("feature_names_in_", None)
        if encoding.named:
            self.feature_names_in_ = np.array([c.name for c in encoding.columns], dtype=object)
        return self


class MSRLTransformer(_Estimator):
    """Reduces a raw table to `n_components` numbers that keep what it says about y.

    >>> r = MSRLTransformer(n_components=2, random_state=0).fit_transform(X, y)  # doctest: +SKIP

    Parameters:
        n_components: The dimension of R, or "auto" to choose it with `select_dimension`.
        response: "auto", "continuous", "categorical", or one of these per column of y.
        reference: "uniform", "gaussian", "sphere", a function `sampler(rng, shape)`, or None for
            standardised, uncorrelated features that a linear model can read.
        condition_on: Categorical columns to condition on, which R then need not encode.
        hidden: The representer's layer widths. By default they follow the number of rows.
        max_steps: The length of training. By default it follows the number of rows.
        monitor: What early stopping and restarts go by: "information", "distance_correlation"
            or "tsp".
        n_restarts: How many fits to choose from, on the held-out rows.
        strategy: A `tf.distribute` strategy to train under.
        random_state: Fixes the split, the first weights and the batches.
        verbose: Whether a long fit reports its progress on standard error.

    Attributes:
        mutual_information_: The held-out estimate of I(R; Y), in nats.
        found_information_: False if that estimate is no more than chance could give.
        n_components_: The dimension of R.
        history_: The logs of training, by name.
        dimension_selection_: The result of `select_dimension`, or None.
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        response: Any = "auto",
        reference: Any = "uniform",
        condition_on: Any = None,
        hidden: Sequence[int] | None = None,
        max_steps: int | None = None,
        monitor: str = "information",
        n_restarts: int = 1,
        strategy: Any = None,
        random_state: Any = None,
        verbose: bool = True,
    ) -> None:
        super().__init__(
            n_components,
            reference=reference,
            condition_on=condition_on,
            hidden=hidden,
            max_steps=max_steps,
            monitor=monitor,
            n_restarts=n_restarts,
            strategy=strategy,
            random_state=random_state,
            verbose=verbose,
        )
        self.response = response

    def _check_response(self, y: Any) -> tuple[Any, Any]:
        return y, self.response


class MSRLRegressor(RegressorMixin, _Estimator):
    """Predicts the mean and quantiles of y from R. Its parameters are `MSRLTransformer`'s."""

    _export_output = "prediction"

    def predict(self, X: Any) -> np.ndarray:
        """The mean, of shape (n,) or (n, columns) as y was."""
        return self.conditional(X).mean()

    def predict_quantiles(self, X: Any, levels: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """The shape of `predict`, with a last axis for `levels`."""
        return self.conditional(X).quantiles(levels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_response(self, y: Any) -> tuple[Any, Any]:
        return y, "continuous"


class MSRLClassifier(ClassifierMixin, _Estimator):
    """Predicts one column of labels from R. Its parameters are `MSRLTransformer`'s."""

    _export_output = "probabilities"

    def predict(self, X: Any) -> np.ndarray:
        most_likely = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_likely]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape (n, classes), in the order of `classes_`."""
        return self.conditional(X).probabilities()

    def _check_response(self, y: Any) -> tuple[Any, Any]:
        if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
            y = y.iloc[:, 0]
        if y.ndim != 1:
            y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            check_classification_targets(y)
        return y, "categorical"

    def _describe_fit(self) -> Self:
        self.classes_ = self.predictor_.response.classes[0].labels
        return super()._describe_fit()


_CLASSES = (MSRLTransformer, MSRLRegressor, MSRLClassifier)


def load(path: str | os.PathLike[str]) -> Any:
    """Open an estimator that `save` wrote. This runs no code from the file."""
    content = model_file.read(path)
    cls = {cls.__name__: cls for cls in _CLASSES}[content["estimator"]]
    estimator = cls(**content["parameters"])
    estimator.__dict__.update({name: content["fitted"][name] for name in _SAVED})
    return estimator._describe_fit()


def _check_table(X: Any) -> Table:
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
    if not is_plain and not hasattr(X, "columns"):
        # As objects, a list's numbers stay numbers beside its text.
        X = check_array(X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False)
    return as_table(X, "X")
