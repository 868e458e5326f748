"""A fork copies a running TensorFlow or JAX without its threads, so the child would wait for ever.

Neither says in public whether it is running. tests/_utils holds the two private names used here.
"""

import os
import sys

_inherited_runtime = False


def is_runtime_started() -> bool:
    tensorflow = sys.modules.get("tensorflow.python.eager.context")
    jax = sys.modules.get("jax._src.xla_bridge")
    context = tensorflow and tensorflow.context_safe()
    return bool((context and context._initialized) or (jax and jax._backends))


def refuse_forked_child() -> None:
    if _inherited_runtime:
        raise RuntimeError(
            "This process was forked from one that had already used TensorFlow or JAX, so "
            'the model would hang. Start workers with `multiprocessing.get_context("spawn")`, or '
            "with joblib's default back end."
        )


def _note_fork() -> None:
    global _inherited_runtime
    _inherited_runtime = is_runtime_started()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_note_fork)
