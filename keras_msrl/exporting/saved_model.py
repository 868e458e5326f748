"""SavedModel: the same graph under `serving_default`, with a hash table per text column."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_msrl._utils.own_files import METADATA_FILE
from keras_msrl._utils.tensors import Tensor
from keras_msrl.data.labels import PADDING
from keras_msrl.exporting.graph import Graph


def write(graph: Graph, path: Path) -> None:
    frozen, output_names = graph.frozen
    specs, module = graph.specs, tf.Module()
    module.tables, module.own_tables = {}, list(graph.lookup_tables)
    for name, column in graph.categories.items():
        keys, codes, unseen = column.lookup()
        pairs = tf.lookup.KeyValueTensorInitializer(keys, codes, tf.string, tf.int64)
        module.tables[name] = tf.lookup.StaticHashTable(pairs, unseen)

    trimmed = [name for name, column in graph.categories.items() if column.is_trimmed]

    def serve(**feed: Tensor) -> dict[str, Tensor]:
        tables = module.tables
        for name in trimmed:
            feed[name] = tf.strings.regex_replace(feed[name], f"^{PADDING}+|{PADDING}+$", "")
        values = [
            tables[name].lookup(feed[name]) if name in tables else feed[name] for name in specs
        ]
        return dict(zip(output_names, tf.nest.flatten(frozen(*values)), strict=True))

    module.serve = tf.function(serve, autograph=False)
    signature = module.serve.get_concrete_function(**specs)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(path), {"serving_default": signature}, options)
    (path / METADATA_FILE).parent.mkdir()
    (path / METADATA_FILE).write_text(graph.metadata(), encoding="utf-8")


def load(path: Path) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    loaded = tf.saved_model.load(str(path))

    def run(feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        tensors = {name: tf.constant(values) for name, values in feed.items()}
        outputs = loaded.signatures["serving_default"](**tensors)
        return {name: output.numpy() for name, output in outputs.items()}

    return run
