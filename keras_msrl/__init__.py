"""Sufficient representations learned by mutual information."""
