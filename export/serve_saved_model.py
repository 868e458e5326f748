"""Usage: python serve_saved_model.py FOLDER < rows.jsonl"""

import json
import sys
from pathlib import Path

import tensorflow as tf
from rows import Arrays, serve

if len(sys.argv) != 2:
    sys.exit(__doc__)
model = tf.saved_model.load(sys.argv[1])
metadata = json.loads(Path(sys.argv[1], "assets.extra", "keras_msrl.json").read_bytes())


def run(feed: Arrays) -> Arrays:
    tensors = {name: tf.constant(values) for name, values in feed.items()}
    outputs = model.signatures["serving_default"](**tensors)
    return {name: output.numpy() for name, output in outputs.items()}


serve(metadata, run)
