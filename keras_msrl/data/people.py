"""Recognising a column of text that says who a row is about."""

import re

import pandas as pd

SAMPLE = 200
MIN_PEOPLE = 10
_CONTACT = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+"  # An email address.
    r"|\+\d[\d ()./-]{7,}|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{3}-\d{4}"  # A telephone number.
    r"|\d{3}-\d\d-\d{4}"  # A social security number.
    r"|[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}"  # An IBAN.
)
_PERSON = "user|customer|client|patient|employee|person|member|student|staff|subscriber"
_NAME = re.compile(
    rf"(?i)(?:(?:{_PERSON})[\W_]*)?"
    r"(?:e[\W_]?mail(?:[\W_]*address)?|(?:tele)?phone(?:[\W_]*number)?|ssn|iban|passport"
    r"|(?:first|last|full|sur|given|family)[\W_]*name)"
    rf"|(?:{_PERSON})[\W_]*(?:name|id|no|nr|number)"
)


def identifies_people(values: pd.Series) -> bool:
    """By most of its distinct values, or by its name."""
    distinct = values.dropna().drop_duplicates()
    if len(distinct) >= MIN_PEOPLE and _NAME.fullmatch(str(values.name).strip()):
        return True
    texts = [str(value).strip() for value in distinct.iloc[:SAMPLE]]
    return 2 * sum(_CONTACT.fullmatch(text) is not None for text in texts) > len(texts)
