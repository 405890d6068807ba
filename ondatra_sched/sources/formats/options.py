"""Holds the options that the user gave a reader. They always win over our guesses."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import identifier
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
_TRUE, _FALSE = "true|t|1|yes", "false|f|0|no"
# The options that are acted on here before DuckDB can check them: a pattern or a type, and that in words.
_FORMS: dict[str, tuple[str | type | tuple[type, ...], str]] = {
    **dict.fromkeys(
        ("encoding", "format", "comment", "thousands", "sheet", "range"), (str, "text in quotes")
    ),
    **dict.fromkeys(("names", "force_not_null"), (list, "a list of names, such as ['id']")),
    **dict.fromkeys(
        ("header", "auto_detect", "all_varchar", "normalize_names", "null_padding", "union_by_name"),
        (f"(?i){_TRUE}|{_FALSE}", "true or false"),
    ),
    **dict.fromkeys(("ignore_errors", "stop_at_empty"), (f"(?i){_TRUE}|{_FALSE}", "true or false")),
    **dict.fromkeys(("quote", "escape"), (".?", "one character, or ''")),
    "decimal_separator": ("[.,]", "'.' or ','"),
    "delim": (".{1,4}", "one to four characters"),
    "skip": (r"\d{1,6}", "a number of rows, below a million"),
    "columns": (dict, "names and types, such as {'id': 'BIGINT'}"),
    "types": ((dict, list), "names and types, such as {'id': 'BIGINT'}"),
}


class Options:
    def __init__(self, session: Session, function: str, given: Iterable[tuple[str, str]]) -> None:
        self._session = session
        self.function = function
        self.sql = {_ALIASES.get(name, name): value for name, value in given}

    def __contains__(self, name: str) -> bool:
        return name in self.sql

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def flag(self, name: str) -> bool | None:
        return str(self.get(name)).lower() in _TRUE.split("|") if name in self else None

    def among(self, names: Collection[str]) -> dict[str, str]:
        return {name: value for name, value in self.sql.items() if name in names}

    @property
    def decimal_mark(self) -> str:
        return str(self.get("decimal_separator", "," if self.get("thousands") == "." else "."))

    @cached_property
    def _values(self) -> dict[str, Any]:
        if not self.sql:
            return {}
        # Only as the argument of a table function is a bare word, as in {'id': BIGINT}, taken for text.
        fields = ", ".join(f"{identifier(name)}: {value}" for name, value in self.sql.items())
        values = dict(self._session.value(f"FROM repeat({{{fields}}}, 1)"))
        for name in values.keys() & _FORMS.keys():
            (form, wanted), value = _FORMS[name], values[name]
            fits = re.fullmatch(form, str(value)) if isinstance(form, str) else isinstance(value, form)
            if value is None or not fits:
                raise OndatraError(f"The option {name} cannot be {self.sql[name]}.", f"It takes {wanted}.")
            values[name] = str(value) if isinstance(form, str) else value
        return values


def arguments(options: Mapping[str, str]) -> str:
    return "".join(f", {identifier(name)} = {value}" for name, value in options.items())
