"""Every kind of container that users bring, as a NumPy array or a plain pandas object."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

DENSE_VALUES = 2**22  # Of a sparse matrix, at a time.


def unwrapped(data: Any) -> Any:
    """Anything else is returned as it is. Arrow's interface covers polars and DuckDB too."""
    if type(data) is np.ndarray and data.dtype.names is None:
        return data
    if sparse.issparse(data):
        return data.toarray()
    if isinstance(data, np.ma.MaskedArray):
        is_number = data.dtype.kind in "iuf"
        kind = (np.float64 if is_number else object) if data.dtype.kind != "f" else data.dtype
        return np.ma.filled(data.astype(kind), np.nan) if np.ma.is_masked(data) else data.data
    if isinstance(data, np.ndarray):
        return data if data.dtype.names is None else pd.DataFrame(data)
    if isinstance(data, pd.Series):
        return _plain(data)
    if isinstance(data, pd.DataFrame):
        odd = [at for at, dtype in enumerate(data.dtypes) if _is_wrapped(dtype)]
        data = data.copy(deep=False) if odd else data
        for at in odd:
            data.isetitem(at, _plain(data.iloc[:, at]))
        return data
    if type(data).__module__.startswith("polars"):
        return data.to_pandas()
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return data.to_pandas()
    return pa.table(data).to_pandas() if hasattr(data, "__arrow_c_stream__") else data


def dense_parts(data: Any) -> Iterator[Any]:
    """A sparse matrix as blocks of rows, and anything else whole."""
    if not sparse.issparse(data):
        yield data
        return
    rows, size = data.tocsr(), max(1, DENSE_VALUES // max(data.shape[-1], 1))
    for start in range(0, max(data.shape[0], 1), size):
        yield rows[start : start + size].toarray()


def _is_wrapped(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype | pd.PeriodDtype | pd.SparseDtype)


def _plain(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.ArrowDtype):
        return pd.Series(pa.array(values).to_pandas().array, values.index, name=values.name)
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    return values.sparse.to_dense() if isinstance(values.dtype, pd.SparseDtype) else values
