"""Mutual information from tree-structured partitions (Silva and Narayanan), in NumPy."""

from keras_msrl.tsp.estimator import Estimate, estimate, grow, mutual_information
from keras_msrl.tsp.independence import IndependenceResult, independence_test
from keras_msrl.tsp.scores import column_scores, column_tests
from keras_msrl.tsp.tree import Tree

__all__ = [
    "Estimate",
    "IndependenceResult",
    "Tree",
    "column_scores",
    "column_tests",
    "estimate",
    "grow",
    "independence_test",
    "mutual_information",
]
