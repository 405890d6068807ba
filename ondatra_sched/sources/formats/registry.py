"""Chooses a scan's reader. Each is imported when it is wanted: a run that only compares files needs none."""

from pkgutil import resolve_name

from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sources.formats.reader import Reader

_READERS = {
    "read_csv": "csv.reader:CsvReader",
    "read_json": "json.reader:JsonReader",
    "read_parquet": "parquet:ParquetReader",
    "read_xlsx": "workbook.reader:WorkbookReader",
}


def reader_for(options: Options) -> type[Reader]:
    """Return our reader of the format, or the one that leaves the whole read to DuckDB."""
    name = _READERS.get(options.function)
    reader: type[Reader] = resolve_name(f"{__package__}.{name}") if name else Reader
    return reader if reader.accepts(options) else Reader
