import numpy as np

from keras_msrl.training.plan import default_batch_size, default_steps


def test_default_training_grows_with_a_large_table_and_meets_every_row():
    rows = [30_000, 250_000, 1_000_000, 20_000_000, 1_000_000_000]
    steps = [default_steps(count, 5) for count in rows]
    assert steps[:3] == [20_000, 20_000, 40_000] and (np.diff(steps[1:]) > 0).all()
    assert all(own * default_batch_size(n, 5) >= n for own, n in zip(steps, rows, strict=True))
