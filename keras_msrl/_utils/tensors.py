"""Types for arithmetic that is written once and run by NumPy, TensorFlow or JAX."""

from types import ModuleType, SimpleNamespace
from typing import Any

type Tensor = Any  # An array of any of the three. They have no class in common.
type Namespace = ModuleType | SimpleNamespace  # Functions with NumPy's names.
