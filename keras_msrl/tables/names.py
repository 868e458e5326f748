"""Column names in messages."""

import difflib
from collections.abc import Collection, Sequence


def check_names(present: Collection[str], required: Collection[str]) -> None:
    missing = [name for name in dict.fromkeys(required) if name not in present]
    if not missing:
        return
    spare = {name.casefold(): name for name in present if name not in required}
    if close := difflib.get_close_matches(missing[0].casefold(), spare, n=1):
        hint = f"Names must match exactly, and the nearest is {spare[close[0]]!r}."
    else:
        hint = f"It has {listed([repr(name) for name in present], 12)}."
    raise ValueError(f"it has no column {listed([repr(name) for name in missing], 3)}. {hint}")


def listed(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
