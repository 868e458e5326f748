"""Going through a table's parts or samples, with a word now and then on how far that has come."""

import time
from collections.abc import Callable, Iterator, Sized
from pathlib import Path

from keras_msrl.cli.console import progress
from keras_msrl.tables.layout import NoRowsError
from keras_msrl.tables.parts import parts_of

PROGRESS_SECONDS = 5.0


def each_part[Part: Sized](table: Path, read: Callable[[Path], Part]) -> Iterator[Part]:
    parts, rows, has_any = parts_of(table), 0, False
    for done, is_due in paced(len(parts)):
        if is_due:
            progress(f"{rows:,} rows, from {done:,} of {len(parts):,} parts")
        try:
            own = read(parts[done])
        except ValueError as error:
            if len(parts) > 1 and isinstance(error.__cause__, NoRowsError):
                continue  # A program that writes parts may leave some empty.
            raise
        rows, has_any = rows + len(own), True
        yield own
    if not has_any:
        raise ValueError(f"No part of {table} has a row.")


def paced(count: int) -> Iterator[tuple[int, bool]]:
    """How many are done, and whether it is time to say so."""
    shown = time.monotonic()
    for done in range(count):
        is_due = done > 0 and time.monotonic() > shown + PROGRESS_SECONDS
        shown = time.monotonic() if is_due else shown
        yield done, is_due
