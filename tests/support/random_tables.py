"""Tables of every kind of column, and other ways to hold the same rows."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def random_table(rng, rows=120):
    towns = rng.choice(np.array(["Zürich", "St Ives", "Ayr", None], object), rows)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(-999, 999, rows) / 8),
            "count": rng.poisson(3, rows),
            "paid": rng.random(rows) < 0.5,
            "town": towns,
            "dose": pd.Categorical(rng.choice([0.1, 0.25, 1.7], rows)),
            "floor": pd.Categorical(rng.choice([1, 2, 30], rows)),
            "open": pd.Categorical(rng.random(rows) < 0.5),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
        }
    )


def untidy(towns, rng):
    """As a raw file has them: padded, decomposed, and with a mark for a gap."""
    texts = [unicodedata.normalize("NFD", town) if isinstance(town, str) else "?" for town in towns]
    return pd.Series([" " * rng.integers(3) + text + " " * rng.integers(3) for text in texts])


def respelled(table, rng):
    """The same rows, in a random container, order of columns and equivalent types."""
    types = {
        "size": ["float64", "float32", "Float64", "object", "double[pyarrow]"],
        "count": ["int8", "float32", "Int64", "category", "uint16"],
        "paid": ["bool", "boolean", "int64", "category", "object"],
        "town": ["object", "string", "category", pd.ArrowDtype(pa.string())],
        "dose": ["category", "float64", "float32"],
        "floor": ["category", "int64", "float64", "str"],
        "open": ["category", "bool", "int64"],
        "day": ["datetime64[ns]", "datetime64[s]", "object", "category"],
    }
    table = table.assign(town=untidy(table["town"], rng)) if rng.random() < 0.5 else table
    table = table.astype({name: own[rng.integers(len(own))] for name, own in types.items()})
    table = table[list(rng.permutation(table.columns))]
    if rng.random() < 0.4:
        return table
    arrow = pa.Table.from_pandas(table)
    choice = rng.integers(3)
    if choice == 0 and not any(table[name].dtype == "category" for name in table if name != "town"):
        return pl.from_arrow(arrow)
    return arrow.to_pandas(types_mapper=pd.ArrowDtype) if choice == 1 else arrow
