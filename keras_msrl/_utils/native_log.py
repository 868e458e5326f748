"""Keeping TensorFlow's chatter about our own calls off the user's terminal.

Its C++ code writes straight to the file descriptor, at a level that is fixed as it loads.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from keras_msrl._utils.overlapping import Overlapping

_STDERR = 2
_CHATTER = re.compile(
    rb"^(I\d{4} \d\d:|WARNING: All log messages before absl|To enable the following instructions"
    rb"|INFO: Created TensorFlow Lite|W\d{4} .*\] (Ignored \w+\.|Not handling type DT_DOUBLE)).*\n",
    re.MULTILINE,
)


@contextmanager
def _filtered() -> Iterator[None]:
    """All else that is written meanwhile appears at the end."""
    if sys.__stderr__ is None or os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield
        return
    with open(os.dup(_STDERR), "wb") as terminal, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), _STDERR)
            held.seek(0)
            terminal.write(_CHATTER.sub(b"", held.read()))


without_chatter = Overlapping(_filtered)
