"""Types for arithmetic that is written once and run by NumPy, TensorFlow or JAX."""

from types import ModuleType, SimpleNamespace
from typing import Any, TypeAlias

Tensor: TypeAlias = Any  # An array of any of the three. They have no class in common.
Namespace: TypeAlias = ModuleType | SimpleNamespace  # Functions with NumPy's names.
