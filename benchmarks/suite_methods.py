"""What runs on the suite. Each predicts the test rows, in a form that `Split.scores` takes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import keras_msrl
from benchmarks.suite_tables import LEVELS, Split

FOLDS = 5
QUANTILE_PEER = "quantile LightGBM"
_LIGHTGBM = {
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "feature_fraction": 0.7,
    "learning_rate": 0.05,
    "min_data_in_leaf": 10,
    "verbose": -1,
}


def msrl(data: Split, seed: int, **options: Any) -> np.ndarray:
    kind = keras_msrl.MSRLClassifier if data.classes else keras_msrl.MSRLRegressor
    fitted = kind(random_state=seed, verbose=False, **options).fit(data.x, data.y)
    if data.classes:
        return _predicted(fitted, data.test_x, data)
    law = fitted.conditional(data.test_x)
    return np.column_stack([law.mean(), law.quantiles(LEVELS)])


def lightgbm(data: Split, seed: int) -> np.ndarray:
    """The mean of five models, each stopped on the fold that it leaves out."""
    task: dict[str, Any] = {"objective": "binary" if data.classes else "regression"}
    if data.classes > 2:
        task = {"objective": "multiclass", "num_class": data.classes}
    mean = np.mean([_stopped_trees(data, task, rows, seed) for rows in _folds(data, seed)], axis=0)
    return np.column_stack([1 - mean, mean]) if data.classes == 2 else mean


def quantile_lightgbm(data: Split, seed: int) -> np.ndarray:
    """A model for each level, stopped on a fold. The folds take turns, and crossings are sorted."""
    by_level = [
        _stopped_trees(data, {"objective": "quantile", "alpha": level}, rows, seed)
        for level, rows in zip(LEVELS, cycle(_folds(data, seed)))
    ]
    return np.column_stack([np.mean(by_level, axis=0), *np.sort(by_level, axis=0)])


def _folds(data: Split, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return KFold(FOLDS, shuffle=True, random_state=seed).split(data.x)


def _stopped_trees(data: Split, task: dict[str, Any], rows: tuple, seed: int) -> np.ndarray:
    import lightgbm

    x, test_x = _with_categories(data)
    kept, held = (lightgbm.Dataset(x.iloc[own], data.y[own]) for own in rows)
    stop = lightgbm.early_stopping(50, verbose=False)
    trees = lightgbm.train(task | _LIGHTGBM | {"seed": seed}, kept, 1500, [held], callbacks=[stop])
    return np.asarray(trees.predict(test_x))


def linear(data: Split, seed: int) -> np.ndarray:
    """Ridge or logistic regression, with its penalty chosen by cross-validation."""
    labels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (labels, make_column_selector(dtype_include="category")), remainder=SimpleImputer()
    )
    model: Any = RidgeCV(np.logspace(-6, 6, 25))
    if data.classes:
        folds = KFold(FOLDS, shuffle=True, random_state=seed)
        strengths = {"alpha": np.logspace(4, -3, 8)}

        def likelihood(fitted: Any, x: np.ndarray, y: np.ndarray) -> float:
            return -data._replace(test_y=y).error(_predicted(fitted, x, data))

        model = GridSearchCV(
            LogisticRegression(max_iter=500), strengths, scoring=likelihood, cv=folds
        )
    x, test_x = _with_categories(data)
    return _predicted(make_pipeline(columns, StandardScaler(), model).fit(x, data.y), test_x, data)


def catboost(data: Split, seed: int) -> np.ndarray:
    """With its defaults."""
    import catboost

    x, test_x = _with_categories(data)
    labelled = list(x.select_dtypes("category"))
    kind = catboost.CatBoostClassifier if data.classes else catboost.CatBoostRegressor
    model = kind(random_seed=seed, verbose=False, allow_writing_files=False, thread_count=1)
    return _predicted(model.fit(x, data.y, cat_features=labelled), test_x, data)


def realmlp(data: Split, seed: int) -> np.ndarray:
    """RealMLP-TD, with its defaults. It takes no gaps, so they get the training mean."""
    import pytabkit

    x, test_x = _with_categories(data)
    means = x.mean(numeric_only=True).fillna(0)
    kind = pytabkit.RealMLP_TD_Classifier if data.classes else pytabkit.RealMLP_TD_Regressor
    # Its default stops on accuracy. Its authors advise these two where log loss is the measure.
    options = {"val_metric_name": "cross_entropy", "use_ls": False} if data.classes else {}
    model = kind(random_state=seed, n_threads=1, device="cpu", **options)
    return _predicted(model.fit(x.fillna(means), data.y), test_x.fillna(means), data)


def _with_categories(data: Split) -> list[pd.DataFrame]:
    """Training and test rows under plain names, with text as categories and all else as floats."""
    both = pd.concat([data.x, data.test_x], ignore_index=True)
    columns = {
        f"c{at}": values.astype(float)
        if values.dtype.kind in "biuf"
        else pd.Categorical(pd.factorize(values)[0] + 1)
        for at, (_, values) in enumerate(both.items())
    }
    table = pd.DataFrame(columns)
    return [table.iloc[: len(data.x)], table.iloc[len(data.x) :]]


def _predicted(fitted: Any, x: Any, data: Split) -> np.ndarray:
    if not data.classes:
        return fitted.predict(x)
    chances = np.zeros((len(x), data.classes))  # Training may have lacked a class.
    chances[:, fitted.classes_] = fitted.predict_proba(x)
    return chances


# With the module to import before the clock starts.
METHODS: dict[str, tuple[Callable[[Split, int], np.ndarray], str]] = {
    "MSRL": (msrl, "keras_msrl.fitting.run"),
    "MSRL, no reference": (partial(msrl, reference=None), "keras_msrl.fitting.run"),
    "LightGBM": (lightgbm, "lightgbm"),
    "linear": (linear, "sklearn"),
    "CatBoost": (catboost, "catboost"),
    "RealMLP": (realmlp, "pytabkit"),
    QUANTILE_PEER: (quantile_lightgbm, "lightgbm"),
}
