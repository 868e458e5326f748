"""A small table and model. Short fits skip XLA, which would take longer to compile them."""

import numpy as np

from keras_msrl import MSRL
from keras_msrl.datasets import make_simulation

X, Y = make_simulation("I", "ii", n=600, p=4)


def small(optimizer=None, *, run_eagerly=False, jit_compile=False, **options):
    sizes = {} if "representer" in options else {"hidden": (32, 32), "members": 2}
    model = MSRL(**{"dim": 2, "seed": 0, "critic_hidden": (8,)} | sizes | options)
    model.compile(optimizer, run_eagerly=run_eagerly, jit_compile=jit_compile)
    return model


def correlation(model, x=X, y=Y):
    return np.corrcoef(model.conditional(x).mean(), y)[0, 1]
