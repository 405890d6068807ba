"""Which reader a scan gets. Each is imported when it is wanted: a run that only compares files needs none."""

import json

from ondatra_sched.sources.files import content
from ondatra_sched.sources.files.options import Options
from ondatra_sched.sources.files.reader import Reader

_LONGEST_RECORD = 16 << 20  # DuckDB's limit
_BY_LINE = ("auto", "newline_delimited", "nd")


def reader_for(function: str, options: Options) -> type[Reader]:
    """An option that our readers do not know leaves the whole read to DuckDB."""
    given = options.sql.keys()
    if function == "read_parquet" and not given & {"schema", "encryption_config"}:
        from ondatra_sched.sources.files.parquet_reader import ParquetReader

        return ParquetReader
    if function == "read_csv" and options.flag("union_by_name") is not False:
        from ondatra_sched.sources.files import csv_reader

        return csv_reader.CsvReader if given <= csv_reader.OPTIONS else Reader
    if function == "read_json":
        from ondatra_sched.sources.files import json_reader

        return json_reader.JsonReader if given <= json_reader.OPTIONS else Reader
    return Reader


def is_by_line(function: str, options: Options, path: str) -> bool:
    """Whether some of the file's lines can be read without the others."""
    if function == "read_parquet" or reader_for(function, options) is Reader:
        return False
    if content.is_compressed(path) or "compression" in options or "16" in options.get("encoding", ""):
        return False
    return function == "read_csv" or (options.get("format", "auto") in _BY_LINE and _opens_with_record(path))


def _opens_with_record(path: str) -> bool:
    with content.opened(path) as file:
        line = file.readline(_LONGEST_RECORD)
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
