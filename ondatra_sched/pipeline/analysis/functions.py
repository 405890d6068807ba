"""What DuckDB's functions do, as far as skipping and incremental maintenance care."""

from functools import cached_property

from ondatra_sched.warehouse.session import Session

# The roles of functions that are more than one value from one row.
AGGREGATE = "aggregate"
EXPANDING = "expanding"  # unnest, and macros around it
OPAQUE = "opaque"  # a macro with a subquery or a window in it

DATE_NAMES = {"current_date", "today"}
CLOCK_KEYWORDS = {"current_timestamp", "current_time", "localtime", "localtimestamp"}
EXPANDING_NAMES = {"unnest", "unlist"}
PURE_TABLE_FUNCTIONS = {
    "range",
    "generate_series",
    "unnest",
    "repeat",
    "repeat_row",
    "json_each",
    "json_tree",
}
# DuckDB marks these volatile only to keep them from being folded.
_STEADY = {"error", "assert_true", "getvariable", "current_database", "current_schema", "current_catalog"}

READERS = {
    **dict.fromkeys(("read_csv", "read_csv_auto"), "read_csv"),
    **dict.fromkeys(("read_json", "read_json_auto", "read_ndjson", "read_ndjson_auto"), "read_json"),
    **dict.fromkeys(("read_parquet", "parquet_scan"), "read_parquet"),
    **{
        name: name
        for name in (
            *("read_text", "read_blob", "glob", "sniff_csv", "read_xlsx", "read_avro"),
            *("read_json_objects", "read_json_objects_auto", "read_ndjson_objects"),
            *("parquet_metadata", "parquet_schema", "parquet_file_metadata", "parquet_kv_metadata"),
        )
    },
}
READER_BY_ENDING = {
    **dict.fromkeys(("csv", "tsv"), "read_csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "read_json"),
    "parquet": "read_parquet",
    "xlsx": "read_xlsx",
    "avro": "read_avro",
}


def reader_for(name: str) -> str | None:
    """The function that `FROM 'name'` stands for."""
    path = name.lower().removesuffix(".gz").removesuffix(".zst")
    return READER_BY_ENDING.get(path.rpartition(".")[2]) if "." in path else None


class Functions:
    """Asks the session, once and only if need be, so that loaded extensions count too."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @cached_property
    def _known(self) -> dict[str, tuple[bool, bool, list[str]]]:
        # One overload of `+` or `year` depends on the time zone, so "not consistent" must hold for all.
        rows = self._session.rows(
            "SELECT function_name, bool_or(function_type = 'aggregate'), "
            "bool_or(stability = 'VOLATILE') OR bool_and(stability <> 'CONSISTENT'), "
            "list(macro_definition) FILTER (function_type = 'macro') "
            "FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro') "
            "AND database_name <> 'temp' GROUP BY 1"
        )
        return {
            name.lower(): (aggregate, bool(volatile), bodies or [])
            for name, aggregate, volatile, bodies in rows
        }

    def is_aggregate(self, name: str) -> bool:
        return name in self._known and self._known[name][0]

    def is_volatile(self, name: str, arguments: int) -> bool:
        if name == "age":
            return arguments == 1
        return name in self._known and self._known[name][1] and name not in _STEADY

    def macro_bodies(self, name: str) -> list[str]:
        """Of macros that come with DuckDB, or that another client stored in the warehouse."""
        return self._known[name][2] if name in self._known and name not in _STEADY else []
