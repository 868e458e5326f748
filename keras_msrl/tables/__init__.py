"""Reading and writing the command line's tables."""

from keras_msrl.tables.reading import read_table
from keras_msrl.tables.writing import check_output_format, write_table

__all__ = ["check_output_format", "read_table", "write_table"]
