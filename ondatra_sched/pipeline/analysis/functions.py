"""Says what DuckDB's functions do, as far as skipping and incremental maintenance care."""

import re
from functools import cached_property
from typing import Any, NamedTuple

from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.session import Session

# The roles of functions that are more than one value from one row.
AGGREGATE = "aggregate"
EXPANDING = "expanding"  # unnest, and macros around it
OPAQUE = "opaque"  # a macro with a subquery or a window in it

CONNECTION = "connection"  # the function of a scan of a connection's table, whose patterns are its name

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

URL = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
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
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), "read_xlsx"),
    "avro": "read_avro",
}


def reader_for(name: str) -> str | None:
    """Return the function that `FROM 'name'` stands for."""
    path = name.partition("?")[0] if name.startswith(("http://", "https://")) else name
    path = path.lower().removesuffix(".gz").removesuffix(".zst")
    return READER_BY_ENDING.get(path.rpartition(".")[2]) if "." in path else None


class Function(NamedTuple):
    """What the overloads of one name have between them, in every schema."""

    is_aggregate: bool = False
    is_volatile: bool = False
    macro_bodies: tuple[str, ...] = ()  # of macros that come with DuckDB, or that a client stored
    stored_parameters: int | None = None  # the most that a stored macro of this name takes
    is_attached: bool = False  # an attached database stores it


class Functions:
    """Asks the session, once and only if need be, so that loaded extensions count too."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def get(self, name: str) -> Function:
        if name in _STEADY or name not in self._known:
            return Function()
        aggregate, volatile, bodies, stored, attached = self._known[name]
        return Function(aggregate, bool(volatile), tuple(bodies or ()), stored, attached)

    @cached_property
    def _known(self) -> dict[str, list[Any]]:
        # One overload of `+` or `year` depends on the time zone, so "not consistent" must hold for all.
        rows = self._session.rows(
            "SELECT function_name, bool_or(function_type = 'aggregate'), "
            "bool_or(stability = 'VOLATILE') OR bool_and(stability <> 'CONSISTENT'), "
            "list(macro_definition) FILTER (function_type = 'macro'), "
            "max(len(parameters)) FILTER (function_type = 'macro' AND NOT internal), "
            "bool_or(database_name NOT IN ('system', current_database())) "
            "FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro') "
            "AND database_name <> 'temp' GROUP BY 1"
        )
        return {name.lower(): rest for name, *rest in rows}

    @cached_property
    def stored_types(self) -> dict[str, str]:
        """Describe each type that a client stored in the warehouse, by its name."""
        rows = self._session.rows(
            "SELECT type_name, schema_name FROM duckdb_types() "
            "WHERE NOT internal AND database_name = current_database() ORDER BY ALL"
        )
        described: dict[str, str] = {}
        for name, schema in rows:
            text = self._session.value(f"SELECT typeof(NULL::{identifier(schema, name)})")
            described[name.lower()] = described.get(name.lower(), "") + text
        return described
