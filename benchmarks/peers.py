"""Other ways to supervised features: each maps `(x_train, y_train, *, dim, seed)` to a function.

Columns are standardised on the training rows. A response of text or booleans is a class label.
Each peer imports its library when called, so call it once on a few rows before timing it.
"""

from collections.abc import Callable, Sequence

import numpy as np

type Features = Callable[[np.ndarray], np.ndarray]

UMAP_MAX_ROWS = 10_000
CEBRA_MAX_STEPS = 10_000  # CEBRA's own default.
BOTTLENECK_MAX_EPOCHS = 200
BOOSTING_MAX_TREES = 1000


def pls(x_train: np.ndarray, y_train: np.ndarray, *, dim: int, seed: int) -> Features:
    """Partial least squares, with at most as many components as `x_train` has columns."""
    from sklearn.cross_decomposition import PLSRegression

    model = PLSRegression(min(dim, x_train.shape[1]))
    return model.fit(x_train, _numeric_response(y_train)).transform


def lda(x_train: np.ndarray, y_train: np.ndarray, *, dim: int, seed: int) -> Features:
    """Linear discriminants of a class label: at most one fewer than there are classes."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    most = min(x_train.shape[1], len(np.unique(y_train)) - 1)
    return LinearDiscriminantAnalysis(n_components=min(dim, most)).fit(x_train, y_train).transform


def supervised_umap(x_train: np.ndarray, y_train: np.ndarray, *, dim: int, seed: int) -> Features:
    """UMAP at its defaults, on at most `UMAP_MAX_ROWS` rows. Seeding confines it to one thread."""
    from umap import UMAP

    scale = _standardiser(x_train)
    rows = np.random.default_rng(seed).permutation(len(x_train))[:UMAP_MAX_ROWS]
    metric = "categorical" if _is_label(y_train) else "l2"
    model = UMAP(n_components=dim, target_metric=metric, random_state=seed, n_jobs=1)
    model.fit(scale(x_train[rows]), _codes_or_scores(y_train)[rows])
    return lambda x: model.transform(scale(x))


def cebra(
    x_train: np.ndarray, y_train: np.ndarray, *, dim: int, seed: int, steps: int = CEBRA_MAX_STEPS
) -> Features:
    """CEBRA for rows without a time order: a positive pair is two rows with a similar response.

    `seed` sets the initial weights. CEBRA seeds its own sampler afresh, so two runs differ.
    """
    import torch
    from cebra import CEBRA

    torch.manual_seed(seed)
    scale = _standardiser(x_train)
    # The default cosine model puts R on a sphere, which in one dimension is just two points.
    line = {"model_architecture": "offset1-model-mse", "distance": "euclidean"} if dim == 1 else {}
    pairing = {} if _is_label(y_train) else {"conditional": "delta", "delta": 0.1}
    model = CEBRA(
        output_dimension=dim, batch_size=512, max_iterations=steps, device="cpu", **line, **pairing
    )
    model.fit(scale(x_train), _codes_or_scores(y_train))
    return lambda x: model.transform(scale(x))


def bottleneck_network(
    x_train: np.ndarray,
    y_train: np.ndarray,
    *,
    dim: int,
    seed: int,
    hidden: Sequence[int] = (128, 128),
    epochs: int = BOTTLENECK_MAX_EPOCHS,
) -> Features:
    """The last `dim` units of a Keras network that predicts y linearly from them, by squared error.

    It trains by stock `fit`, and stops early on a tenth of the rows.
    """
    import keras

    keras.utils.set_random_seed(seed)
    scale = _standardiser(x_train)
    # `validation_split` takes the last rows, which in a sorted table are not typical.
    rows = np.random.default_rng(seed).permutation(len(x_train))
    target = _numeric_response(y_train)
    layers = [keras.layers.Dense(width, activation="silu") for width in hidden]
    body = keras.Sequential([keras.Input(x_train.shape[1:]), *layers, keras.layers.Dense(dim)])
    model = keras.Sequential([body, keras.layers.Dense(target.shape[1])])
    model.compile(optimizer=keras.optimizers.Adam(3e-3), loss="mse")
    model.fit(
        scale(x_train[rows]),
        target[rows],
        batch_size=256,
        epochs=epochs,
        validation_split=0.1,
        callbacks=[
            keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=8, min_delta=0),
            keras.callbacks.EarlyStopping(patience=20, restore_best_weights=True),
        ],
        verbose=0,
    )
    return lambda x: body.predict(scale(x), batch_size=4096, verbose=0)


def gradient_boosting(x_train: np.ndarray, y_train: np.ndarray, *, dim: int, seed: int) -> Features:
    """No reduction, whatever `dim` is: the features are boosted trees' predictions of y."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    options = {"max_iter": BOOSTING_MAX_TREES, "early_stopping": True, "random_state": seed}
    if _is_label(y_train):
        return HistGradientBoostingClassifier(**options).fit(x_train, y_train).predict_proba
    columns = y_train.reshape(len(y_train), -1).T
    models = [HistGradientBoostingRegressor(**options).fit(x_train, y) for y in columns]
    return lambda x: np.column_stack([model.predict(x) for model in models])


PEERS: dict[str, Callable[..., Features]] = {
    "PLS": pls,
    "LDA": lda,
    "supervised UMAP": supervised_umap,
    "CEBRA": cebra,
    "bottleneck network": bottleneck_network,
    "gradient boosting": gradient_boosting,
}


def _is_label(y: np.ndarray) -> bool:
    return y.dtype.kind not in "fiu"


def _standardiser(train: np.ndarray) -> Features:
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(train)
    return lambda values: scaler.transform(values).astype(np.float32)


def _numeric_response(y: np.ndarray) -> np.ndarray:
    """Standardised columns, or an indicator for each class."""
    if _is_label(y):
        return (y[:, None] == np.unique(y)).astype(np.float32)
    columns = y.reshape(len(y), -1)
    return _standardiser(columns)(columns)


def _codes_or_scores(y: np.ndarray) -> np.ndarray:
    if _is_label(y):
        return np.unique(y, return_inverse=True)[1]
    return _numeric_response(y).reshape(y.shape)
