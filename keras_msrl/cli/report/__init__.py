"""Measuring a fitted estimator on test rows, and writing that up as one HTML page."""
