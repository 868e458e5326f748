"""NumPy's small matrix products, on one thread.

OpenBLAS's threads gain nothing on them. They spin on afterwards, which slows any compiled steps,
and on a busy machine they wait so long for each other that a prediction takes 40 times as long.
"""

from functools import cache

from threadpoolctl import ThreadpoolController

from keras_msrl._utils.overlapping import Overlapping


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = Overlapping(lambda: _libraries().limit(limits=1))
