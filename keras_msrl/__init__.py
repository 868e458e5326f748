"""Sufficient representations learned by mutual information.

Names are imported on first use, so that importing the package does not load TensorFlow.
"""

import sys
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "MSRL": "model",
    "MSRLClassifier": "estimators",
    "MSRLRegressor": "estimators",
    "MSRLTransformer": "estimators",
    "NothingFoundWarning": "significance",
    "fit_best": "fitting",
    "load": "estimators",
    "select_dimension": "dimension",
}
_MODULES = ("baselines", "callbacks", "datasets", "metrics", "plots", "tensorboard", "tsp")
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
