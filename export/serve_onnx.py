"""Usage: python serve_onnx.py MODEL.onnx < rows.jsonl"""

import json
import sys

import onnxruntime
from rows import serve

if len(sys.argv) != 2:
    sys.exit(__doc__)
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
metadata = json.loads(session.get_modelmeta().custom_metadata_map["keras_msrl"])
names = [output.name for output in session.get_outputs()]
serve(metadata, lambda feed: dict(zip(names, session.run(names, feed), strict=True)))
