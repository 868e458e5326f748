"""From raw rows to a `Batch`, through a schema that is learned once. NumPy and pandas only."""
