"""Nested arrays, in which None stands for an absent one."""

from functools import partial

from keras import tree

map_arrays = partial(tree.map_structure, none_is_leaf=False)
