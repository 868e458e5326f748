"""scikit-learn estimators. Only `fit` and `export` load TensorFlow."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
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

from keras_msrl._utils.checks import check_count
from keras_msrl._utils.forks import refuse_forked_child
from keras_msrl._utils.native_log import without_chatter
from keras_msrl.data.columns import Table, as_table
from keras_msrl.data.containers import unwrapped
from keras_msrl.data.dataset import Dataset, Kinds
from keras_msrl.data.learn_response import choose_kinds
from keras_msrl.data.linking import with_rest
from keras_msrl.data.references import Reference, reference_name
from keras_msrl.data.rows import Rest, Rows, as_response, as_rows, as_validation, check_row_count
from keras_msrl.data.splits import with_units
from keras_msrl.estimators import archive
from keras_msrl.estimators.diagnostics import TOLERANCE, Diagnosis, Sufficiency
from keras_msrl.estimators.dimension import choose_dimension, default_dim
from keras_msrl.estimators.importance import REPEATS, permutation_importance
from keras_msrl.fitting.settings import Settings
from keras_msrl.layers.options import MAX_DIM, as_columns
from keras_msrl.prediction.conditional import Conditional
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.significance import is_nothing_found

SAVED = (
    "predictor_",
    "mutual_information_",
    "mutual_information_interval_",
    "found_information_",
    "history_",
    "dimension_selection_",
)


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the three have in common: split, fit, and keep the predictor."""

    _default_outputs: tuple[str, ...] = ("representation",)
    predictor_: Predictor

    def __init__(
        self,
        n_components: int | str | None = None,
        *,
        reference: Reference = "uniform",
        condition_on: Sequence[int | str] | None = None,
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
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        validation_data: tuple | None = None,
        callbacks: Sequence[Any] | None = None,
    ) -> Self:
        """Learn from a table X and y of shape (n,) or (n, columns).

        Every row trains. Each member leaves out a fold, with duplicates and `groups` kept together,
        and those folds stop and calibrate the fit, unless `validation_data` is given, as (X, y) or
        (X, y, sample_weight). `callbacks` are Keras's.
        """
        self.learn(X, y, sample_weight, groups, validation_data, callbacks)
        return self

    def learn(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        validation_data: tuple | None,
        callbacks: Sequence[Any] | None,
        rest: Rest | None = None,
    ) -> Rows:
        """`fit`, which returns the rows as they trained. They may be a sample with a `rest`."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        refuse_forked_child()
        table, (y, kinds) = _check_table(X), self._check_response(as_response(y))
        rows, dim, selection = as_rows(table, y, sample_weight), self.n_components, None
        check_row_count(len(rows))
        if dim is None:
            dim = default_dim(rows.y, choose_kinds(rows.y, kinds))
        elif dim != "auto":
            check_count("n_components", dim, most=MAX_DIM)
        seed = _seed_of(self.random_state)
        data = held_out = None
        if validation_data is None:
            data = Dataset.of(rows, kinds, groups)
            training, kinds = data.rows, data.kinds
        else:
            training, held_out = with_units(rows, groups), as_validation(validation_data)
        settings = Settings(
            reference=self.reference,
            response=kinds,
            condition_on=as_columns(self.condition_on),
            hidden=self.hidden,
            steps=self.max_steps,
            monitor=self.monitor,
            n_restarts=self.n_restarts,
            strategy=self.strategy,
        )
        if isinstance(dim, str):
            data = data or Dataset.of(rows, kinds, groups)
            selection = choose_dimension(data, settings, seed=seed, verbose=self.verbose)
            dim = max(selection.dim, 2 if reference_name(self.reference) == "sphere" else 1)
        if rest is not None:
            training = with_rest(training, rows, groups, rest)
        with without_chatter:
            from keras_msrl.fitting.run import train

        result = train(
            training, held_out, dim, settings, seed=seed, callbacks=callbacks, progress=self.verbose
        )
        reading = result.reading()
        self.mutual_information_ = reading.information
        self.mutual_information_interval_ = np.array(reading.interval)
        self.found_information_ = not is_nothing_found(result.information, result.held_out_rows)
        self.predictor_, self.history_ = result.predictor, result.history
        self.dimension_selection_ = selection
        self._describe_fit()
        return result.training

    def transform(self, X: Any) -> np.ndarray:
        """R(X), of shape (n, n_components_)."""
        table = self._check_new(X)
        return self.predictor_.transform(table)

    def conditional(self, X: Any) -> Conditional:
        """The distribution of y for each row: `.mean()`, `.quantiles(levels)` and more."""
        table = self._check_new(X)
        return self.predictor_.conditional(table)

    def novelty(self, X: Any) -> np.ndarray:
        """For each row, the share of training rows that are more ordinary, from 0 to 1."""
        table = self._check_new(X)
        return self.predictor_.novelty(table)

    def permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        n_repeats: int = REPEATS,
        random_state: int = 0,
    ) -> pd.DataFrame:
        """The nats about y that are lost without each column. Pass rows unseen in training."""
        rows = as_rows(self._check_new(X), y, sample_weight)
        repeats = check_count("n_repeats", n_repeats)
        return permutation_importance(self.predictor_, rows, repeats=repeats, seed=random_state)

    def sufficiency_test(
        self,
        X: Any,
        y: Any,
        *,
        tolerance: float = TOLERANCE,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        random_state: int = 0,
    ) -> Sufficiency:
        """The nats about y that X has and R lacks. Pass rows unseen in training.

        `.pvalue` is small if `.information` exceeds `tolerance`.
        """
        return self._diagnosis(X, y, sample_weight, groups, random_state).sufficiency(tolerance)

    def describe_coordinates(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        random_state: int = 0,
    ) -> pd.DataFrame:
        """Each coordinate's "added_nats", "role" and "leading_columns". Pass unseen rows."""
        return self._diagnosis(X, y, sample_weight, groups, random_state).coordinates()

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
        fitted = {name: getattr(self, name) for name in SAVED}
        kind = next(cls for cls in CLASSES if isinstance(self, cls)).__name__
        archive.write(path, {"estimator": kind, "parameters": parameters, "fitted": fitted})

    def export(
        self,
        path: str | os.PathLike[str],
        format: str = "onnx",
        *,
        outputs: Sequence[str] | None = None,
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        dtype: str | None = None,
    ) -> None:
        """Write "onnx", "tf_saved_model" or "litert", with an input per column or "x" for an array.

        `outputs` are any of "representation", "prediction", "quantiles", "probabilities" and
        "novelty". By default they are R and what the estimator predicts. `quantiles` are levels.
        `dtype` is "float64" or "float32", which is faster and is all that LiteRT has.
        """
        check_is_fitted(self)
        with without_chatter:
            from keras_msrl.exporting import Graph, Outputs, export

        wanted = self._default_outputs if outputs is None else outputs
        graph = Graph(Outputs(self.predictor_, wanted, quantiles), by_name=True)
        export(graph, path, format, dtype)

    def __getstate__(self) -> dict[str, Any]:
        # A strategy belongs to its process, and predicting needs none.
        return super().__getstate__() | {"strategy": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def _check_response(self, y: Table) -> tuple[Table, Kinds]:
        """The response to train on, and its kind."""
        raise NotImplementedError

    def _diagnosis(
        self, X: Any, y: Any, weight: ArrayLike | None, groups: ArrayLike | None, seed: int
    ) -> Diagnosis:
        rows = with_units(as_rows(self._check_new(X), y, weight), groups)
        return Diagnosis(self.predictor_, rows, seed=seed)

    def _check_new(self, X: Any) -> Table:
        if not hasattr(self, "predictor_"):
            check_is_fitted(self)
        table = X if issparse(X) and X.ndim == 2 else _check_table(X)  # Made dense in chunks.
        is_by_name = isinstance(table, pd.DataFrame) and hasattr(self, "feature_names_in_")
        if not is_by_name and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _describe_fit(self) -> Self:
        (encoding,) = self.predictor_.schema.encodings
        self.n_components_ = self._n_features_out = self.predictor_.dim
        self.n_features_in_ = len(encoding.columns)
        self.response_kinds_ = self.predictor_.schema.response.kinds
        self.__dict__.pop("feature_names_in_", None)
        if encoding.named:
            self.feature_names_in_ = np.array([c.name for c in encoding.columns], dtype=object)
        return self


class MSRLTransformer(Estimator):
    """Reduces a raw table to `n_components` numbers that keep what it says about y.

    >>> r = MSRLTransformer(n_components=2, random_state=0).fit_transform(X, y)  # doctest: +SKIP

    Parameters:
        n_components: The dimension of R, "auto" to choose it with `select_dimension`, or None to
            follow the number of classes and responses.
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
        mutual_information_interval_: Its 95% interval, as (low, high).
        found_information_: False if that estimate is no more than chance could give.
        n_components_: The dimension of R.
        response_kinds_: How each column of y was read: "continuous" or "categorical".
        history_: The logs of training, by name.
        dimension_selection_: The result of `select_dimension`, or None.
    """

    def __init__(
        self,
        n_components: int | str | None = 2,
        *,
        response: Kinds = "auto",
        reference: Reference = "uniform",
        condition_on: Sequence[int | str] | None = None,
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

    def _check_response(self, y: Table) -> tuple[Table, Kinds]:
        return y, self.response


class MSRLRegressor(RegressorMixin, Estimator):
    """Predicts the mean and quantiles of y from R.

    Its parameters are `MSRLTransformer`'s, but `n_components` is None by default.
    """

    _default_outputs = ("representation", "prediction", "quantiles")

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

    def _check_response(self, y: Table) -> tuple[Table, Kinds]:
        return y, "continuous"


class MSRLClassifier(ClassifierMixin, Estimator):
    """Predicts one column of labels from R.

    Its parameters are `MSRLTransformer`'s, but `n_components` is None by default.
    """

    _default_outputs = ("representation", "probabilities")

    def predict(self, X: Any) -> np.ndarray:
        most_likely = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_likely]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape (n, classes), in the order of `classes_`."""
        return self.conditional(X).probabilities()

    def _check_response(self, y: Table) -> tuple[Table, Kinds]:
        if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
            y = y.iloc[:, 0]
        if y.ndim != 1:
            y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            check_classification_targets(y)
        return y, "categorical"

    def _describe_fit(self) -> Self:
        self.classes_ = self.predictor_.schema.response.classes[0].labels
        return super()._describe_fit()


CLASSES = (MSRLTransformer, MSRLRegressor, MSRLClassifier)


def _seed_of(random_state: Any) -> int:
    """An integer is the seed of the model itself, so that `MSRL(seed=...)` can repeat a fit."""
    generator = check_random_state(random_state)
    is_seed = isinstance(random_state, int | np.integer)
    return int(random_state if is_seed else generator.randint(2**31 - 2**16))


def _check_table(X: Any) -> Table:
    X = unwrapped(X)
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
    if not is_plain and not hasattr(X, "columns"):
        # As objects, a list's numbers stay numbers beside its text.
        X = check_array(X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False)
    if (table := as_table(X, "X")).ndim != 2:
        raise ValueError(f"`X` must be a table. Received shape: {table.shape}")
    return table
