"""Permutation importance: the information about y that is lost without a column."""

import numpy as np
import pandas as pd

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.rows import Rows
from keras_msrl.data.weights import draw_in_proportion, effective_rows
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.shuffling import Shuffler
from keras_msrl.prediction.table_network import TableNetwork

MAX_ROWS = 1000
REPEATS = 15


@one_blas_thread
def permutation_importance(
    predictor: Predictor,
    rows: Rows,
    features: np.ndarray | None = None,
    *,
    repeats: int = REPEATS,
    seed: int = 0,
) -> pd.DataFrame:
    """One row per column, most important first, with "information_lost" and "standard_error".

    The prediction without a column is the average of the predictions with its true value and
    with `repeats` shuffled ones. So the loss is at most log(repeats + 1) nats for each response.
    Training rows come with their folds, and with the `features` that they trained with.
    """
    schema, network, rows = predictor.schema, predictor.network, rows.sample(MAX_ROWS)
    assert isinstance(network, TableNetwork)
    (encoding,), rng = schema.encodings, np.random.default_rng(seed)
    encoded, seen = schema.table_features(rows.x)
    features = encoded if features is None else sample_rows(features, MAX_ROWS)
    observed = schema.response.read(rows.y)
    with_shuffled = Shuffler(network, features, rows.folds)
    feature_owners, context_owners = map(np.array, encoding.owners)

    def ratios(name: str, order: np.ndarray) -> np.ndarray:
        outputs = with_shuffled(np.flatnonzero(feature_owners == name), order)
        shuffled = np.where(context_owners == name, seen[order], seen)
        inputs = predictor.from_outputs(np, outputs, [shuffled])
        pairs = zip(predictor.models, observed, strict=True)
        return np.array(
            [own.density_ratio(own.critic(np, inputs), values) for own, values in pairs]
        )

    columns, count, weight = [*encoding.numeric, *encoding.categorical], len(rows), rows.weight
    donors = np.arange(count) if weight is None else draw_in_proportion(weight, count)
    whole, results = ratios(columns[0].name, np.arange(count)), {}
    for column in columns:
        others = sum(ratios(column.name, rng.permutation(donors)) for _ in range(repeats))
        lost = np.log(whole * (repeats + 1) / (whole + others)).sum(axis=0)
        mean = np.average(lost, weights=weight)
        variance = np.average((lost - mean) ** 2, weights=weight)
        results[column.name] = mean, np.sqrt(variance / effective_rows(weight, count))
    frame = pd.DataFrame(results, index=["information_lost", "standard_error"]).T
    return frame.sort_values("information_lost", ascending=False, kind="stable")
