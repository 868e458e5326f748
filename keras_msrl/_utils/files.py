"""Writing a file or a folder whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to `path` if the block succeeds."""
    target = Path(os.path.abspath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        written = Path(folder, target.name)
        yield written
        if not (written.is_dir() and target.is_dir()):
            os.replace(written, target)
            return
        # A rename cannot replace a folder that has contents, so the old one steps aside first.
        previous = Path(folder, target.name + ".previous")
        try:
            target.rename(previous)
            written.rename(target)
        finally:
            if not target.exists():
                previous.rename(target)
