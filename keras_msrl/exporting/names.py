"""Names for inputs and outputs. SavedModel takes ASCII identifiers only, and ignores case."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence


def safe_names(wanted: Sequence[str], reserved: Collection[str] = ()) -> list[str]:
    """Distinct names, in order. Those that can stay as they are choose first."""

    def is_safe(name: str) -> bool:
        is_identifier = re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) is not None
        return is_identifier and not keyword.iskeyword(name) and name not in (*reserved, "self")

    names, taken = list(wanted), set()
    for position in sorted(range(len(names)), key=lambda at: not is_safe(wanted[at])):
        stem = wanted[position] if is_safe(wanted[position]) else _identifier(wanted[position])
        name, count = stem, 1
        while name.lower() in taken or not is_safe(name):
            count += 1
            name = f"{stem}_{count}"
        names[position] = name
        taken.add(name.lower())
    return names


def _identifier(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore")
    words = "_".join(re.findall("[A-Za-z0-9]+", plain.decode()))
    return words if words[:1].isalpha() else f"column_{words}".rstrip("_")
