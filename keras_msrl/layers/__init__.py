"""The networks and the objective, as Keras layers and pure functions."""
