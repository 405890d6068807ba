"""Describes one read of files in a query."""

from typing import NamedTuple

# These are read with care, and by the row. Other readers are only watched for change.
ROW_READERS = ("read_csv", "read_json", "read_parquet", "read_xlsx")


class Scan(NamedTuple):
    function: str  # aliases are resolved: `FROM 'x.tsv'` and read_csv_auto are read_csv
    patterns: tuple[str, ...]  # paths and globs as the SQL has them
    options: tuple[tuple[str, str], ...] = ()  # what the user wrote: the name in lower case, the value as SQL
    wants_filename: bool = False  # the query mentions `filename`, which DuckDB offers as a virtual column
