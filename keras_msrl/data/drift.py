"""How each column's values were shared out in training, and how far new rows are from that."""

from dataclasses import dataclass

import numpy as np

from keras_msrl._utils.records import record
from keras_msrl.data.encoding import Encoding, Values
from keras_msrl.data.learn_encoding import MAX_INDICATORS
from keras_msrl.data.weights import Weights, or_ones

DECILES = np.arange(1, 10) / 10
EDGE_STEP = 1 / 64  # In spreads. Edges lie between its multiples, so none is a row's own value.


@record
@dataclass
class Marginals:
    """Of one input. A number's groups are deciles and gaps, and a category's its common labels."""

    edges: np.ndarray  # (deciles, numeric columns), of softened values.
    shares: dict[str, np.ndarray]  # By column.
    rows: int

    @classmethod
    def of(cls, encoding: Encoding, values: Values) -> "Marginals":
        softened = encoding.softened(np, encoding.filled(np, values.numbers))
        edges = (np.round(np.quantile(softened, DECILES, axis=0) / EDGE_STEP) + 0.5) * EDGE_STEP
        return cls(edges, _shares(edges, encoding, values, None), len(softened))

    def shares_of(self, encoding: Encoding, values: Values, weight: Weights) -> dict:
        return _shares(self.edges, encoding, values, weight)


def _shares(
    edges: np.ndarray, encoding: Encoding, values: Values, weight: Weights
) -> dict[str, np.ndarray]:
    weight = or_ones(weight, len(values.numbers))
    softened = encoding.softened(np, filled := encoding.filled(np, values.numbers))
    places = np.where(filled == values.numbers, sum(softened > own for own in edges), -1) + 1
    groups = [
        (column, len(edges) + 2, own)
        for column, own in zip(encoding.numeric, places.T, strict=True)
    ]
    for column, codes in zip(encoding.categorical, values.codes, strict=True):
        common = min(len(column.labels), MAX_INDICATORS)
        groups.append((column, common + 1, np.minimum(codes, common)))
    total = weight.sum()
    return {column.name: np.bincount(own, weight, size) / total for column, size, own in groups}
