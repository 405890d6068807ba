"""The options that the user gave a reader. They always win over ours."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from ondatra_sched.pipeline.sources.scan import Scan
from ondatra_sched.warehouse.quoting import identifier
from ondatra_sched.warehouse.session import Session

_ALIASES = {
    **dict.fromkeys(("sep", "separator", "delimiter"), "delim"),
    **dict.fromkeys(("dtypes", "column_types"), "types"),
    "null": "nullstr",
    "column_names": "names",
    "date_format": "dateformat",
    "timestamp_format": "timestampformat",
    "maximum_line_size": "max_line_size",
}
HIVE = ("hive_partitioning", "hive_types", "hive_types_autocast")


class Options:
    def __init__(self, session: Session, scan: Scan) -> None:
        self._session = session
        self.sql = {_ALIASES.get(name, name): value for name, value in scan.options}

    def __contains__(self, name: str) -> bool:
        return name in self.sql

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def flag(self, name: str) -> bool | None:
        return str(self.get(name)).lower() in ("true", "t", "1", "yes") if name in self else None

    def among(self, names: Collection[str]) -> dict[str, str]:
        return {name: value for name, value in self.sql.items() if name in names}

    @cached_property
    def _values(self) -> dict[str, Any]:
        if not self.sql:
            return {}
        # Only as the argument of a table function is a bare word, as in {'id': BIGINT}, taken for text.
        fields = ", ".join(f"{identifier(name)}: {value}" for name, value in self.sql.items())
        return dict(self._session.value(f"FROM repeat({{{fields}}}, 1)"))


def arguments(options: Mapping[str, str]) -> str:
    return "".join(f", {identifier(name)} = {value}" for name, value in options.items())
