"""Mutual information in any dimension, tests of independence, and the choice of columns."""
