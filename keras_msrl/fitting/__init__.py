"""One whole fit, from rows to plain arrays. Only `run` loads TensorFlow."""
