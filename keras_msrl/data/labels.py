"""Which spellings stand for one label. Python and both exports look labels up in the same table."""

import unicodedata
from contextlib import suppress

import numpy as np

_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
GAP_MARKS = ["", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "?"]
GAP_MARKS += _SPREADSHEET_ERRORS
PADDING = " "  # All that ONNX can trim. Other padding is among the spellings.
_OTHER_PADDING = "\t\r\n\N{NO-BREAK SPACE}"
_BOOLEANS = {"true": 1.0, "false": 0.0}


def cleaned(label: str) -> str:
    return unicodedata.normalize("NFC", label).strip(PADDING)


def spellings_of(labels: list[str]) -> dict[str, int]:
    """The position of each label, also under the spellings that `read_table` would tidy."""
    found = {label: code for code, label in enumerate(labels)}
    for label, code in list(found.items()):
        others = [unicodedata.normalize("NFD", label)]
        others += [text for pad in _OTHER_PADDING for text in (pad + label, label + pad)]
        if not label:
            others += [f(mark) for mark in GAP_MARKS for f in (str, str.upper, str.title)]
            others += ["NaN", "NaT"]
        for other in others:
            found.setdefault(other, code)
    return found


def numbers_of(labels: list[str]) -> dict[float, int]:
    """The position of each label that spells a number or a boolean, also by its float32 value."""
    exact: dict[float, int] = {}
    # The shortest spelling of a number has the first claim.
    for code, label in sorted(enumerate(labels), key=lambda each: len(each[1])):
        with suppress(ValueError):
            exact.setdefault(float(_BOOLEANS.get(label.lower(), label)), code)
    with np.errstate(over="ignore"):
        fractions = {n: code for n, code in exact.items() if n % 1}
        single = {float(np.float32(number)): code for number, code in fractions.items()}
    return single | exact
