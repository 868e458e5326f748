"""Two responses that depend on different columns need two coordinates."""

import numpy as np

from keras_msrl import select_dimension

rng = np.random.default_rng(0)
x = rng.normal(size=(400, 6))
y = np.column_stack([x[:, 0] + x[:, 1], np.abs(x[:, 2])]) + 0.2 * rng.normal(size=(400, 2))

selection = select_dimension(x, y, max_dim=3, folds=2, max_steps=300, verbose=False)
print("Dimension:", selection.dim)
for row in zip(selection.dims, selection.information, selection.standard_errors, strict=True):
    print("  {}: {:.2f} ± {:.2f} nats".format(*row))
