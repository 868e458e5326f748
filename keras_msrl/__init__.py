"""Sufficient representations learned by mutual information.

Names are imported on first use, so that importing the package does not load TensorFlow.
"""

import sys
from importlib import import_module
from typing import Any

from keras_msrl._utils import forks  # noqa: F401  (It must see a fork that precedes any other import.)

__version__ = "0.1.0"

_HOMES = {
    "ColumnSelector": "information.selector",
    "MSRL": "model",
    "MSRLClassifier": "estimators.base",
    "MSRLRegressor": "estimators.base",
    "MSRLTransformer": "estimators.base",
    "NothingFoundWarning": "prediction.significance",
    "NoveltyWarning": "prediction.oddities",
    "ShiftWarning": "prediction.shift",
    "fit_best": "callbacks.restarts",
    "independence_test": "information.estimate",
    "load": "estimators.loading",
    "mutual_information": "information.estimate",
    "select_columns": "information.selection",
    "select_dimension": "estimators.dimension",
}
_MODULES = (
    "baselines",
    "callbacks",
    "datasets",
    "exporting",
    "metrics",
    "plots",
    "tables",
    "tensorboard",
    "tsp",
)
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])


if "keras" in sys.modules:  # Registers MSRL, so that `keras.saving.load_model` finds it.
    import_module(f"{__name__}.model")
