"""Writing a file or a folder whole or not at all, and naming what goes wrong with one."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# `Path` folds the two slashes into one. A drive has a single letter.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]")
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def local_path(path: str | os.PathLike[str]) -> Path:
    """A URL is refused, since it would otherwise name a local folder such as `gs:`."""
    if _URL.match(os.fspath(path)):
        raise ValueError(
            f"{os.fspath(path)} is a URL, and only local paths are supported. Use a mounted "
            "folder, or a local one that you copy."
        )
    return Path(path)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to `path` if the block succeeds.

    A symbolic link stays one, and whatever is replaced keeps its permissions.
    """
    given = Path(os.path.abspath(local_path(path)))
    target = Path(os.path.realpath(given))
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise FileExistsError(f"{path} is a device or a pipe, which cannot be replaced.")
    # On Windows, what is made in a folder from `tempfile` stays closed to other users.
    folder = target.parent / f".partial-{secrets.token_hex(6)}"
    folder.mkdir(parents=True)
    written, is_kept = folder / given.name, False
    try:
        folder.chmod(0o700 | folder.stat().st_mode & 0o7000)
        with _naming_a_full_disk(path):
            yield written
        _copy_modes(target, written)
        try:
            _replace(written, target, folder / f"{given.name}.previous")
        except OSError as error:
            is_kept = written.exists()
            where = f" The new one is kept as {written}." * is_kept
            raise OSError(f"{path} could not be replaced ({error}).{where}") from error
    finally:
        if not is_kept:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def naming_damage(path: str | os.PathLike[str], kind: str) -> Iterator[None]:
    """For reading an open file. Damage can make a decoder raise nearly anything."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{path} is truncated, damaged or not a {kind} file ({error}).") from error


@contextmanager
def _naming_a_full_disk(path: str | os.PathLike[str]) -> Iterator[None]:
    """TensorFlow, h5py and Arrow each raise their own error, with the system's words in it."""
    try:
        yield
    except Exception as error:
        for code in _NO_ROOM:
            if os.strerror(code) in str(error):
                raise OSError(code, f"{os.strerror(code)}, so {path} was not written") from error
        raise


def _copy_modes(old: Path, new: Path) -> None:
    if old.is_dir() and new.is_dir():
        for entry in new.iterdir():
            _copy_modes(old / entry.name, entry)
    if old.exists() and new.exists() and old.is_dir() == new.is_dir():
        shutil.copymode(old, new)


def _replace(written: Path, target: Path, previous: Path) -> None:
    if not (written.is_dir() and target.is_dir()):
        os.replace(written, target)
        return
    # A rename cannot replace a folder that has contents, so the old one steps aside first.
    try:
        target.rename(previous)
        written.rename(target)
    finally:
        if not target.exists():
            previous.rename(target)
