"""Usage: python serve_litert.py MODEL.tflite < rows.jsonl"""

import json
import sys
from zipfile import ZipFile

from ai_edge_litert.interpreter import Interpreter
from rows import serve

if len(sys.argv) != 2:
    sys.exit(__doc__)
runner = Interpreter(sys.argv[1]).get_signature_runner()
with ZipFile(sys.argv[1]) as archive:
    metadata = json.loads(archive.read("keras_msrl.json"))
serve(metadata, lambda feed: runner(**feed))
