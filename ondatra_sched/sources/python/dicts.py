"""Dicts on their way to DuckDB: files with a line of JSON for each few thousand, column by column."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.values import SETTLED, Profile, UnfitValue, settle
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.session import Column

MOST_COLUMNS = 2000
_MOST_ROWS_A_LINE = 2048
# DuckDB parses a whole file at once, so their size sets its memory.
_BYTES_A_FILE = 1 << 20
_READ_AS_THEY_ARE = ("BOOLEAN", "BIGINT", "DOUBLE", "JSON")
_is_settled = SETTLED.issuperset


class DictFiles:
    def __init__(self, stem: str, shown: str) -> None:
        self._stem = stem
        self._shown = shown
        self._waiting: list[dict[Any, Any]] = []
        self._rows_a_line = 16
        self._longest_line = 0
        self._columns: dict[str, tuple[int, Profile]] = {}
        self._spellings: dict[str, str] = {}
        self.rows = self.bytes = 0

    def add(self, row: Mapping[Any, Any]) -> None:
        """Takes a copy, as the source may reuse the dict or what is in it."""
        copy = dict(row)
        if not _is_settled(map(type, copy.values())):
            for name, value in copy.items():
                if type(value) not in SETTLED:
                    try:
                        copy[name] = settle(value)
                    except UnfitValue as error:
                        raise self._unfit(name, error) from None
        self._waiting.append(copy)
        if len(self._waiting) >= self._rows_a_line:
            self.flush()

    def flush(self) -> None:
        rows, self._waiting = self._waiting, []
        if not rows:
            return
        parts = [b'{"n":%d' % len(rows)]
        for name in dict.fromkeys(chain.from_iterable(rows)):
            number, profile = self._columns.get(name) or self._new_column(name)
            try:
                parts.append(f'"c{number}":{profile.encode([row.get(name) for row in rows])}'.encode())
            except (UnfitValue, ValueError) as error:  # such as half a surrogate pair
                raise self._unfit(name, error) from None
        line = b",".join(parts) + b"}\n"
        with open(f"{self._stem}-{self.bytes // _BYTES_A_FILE:09}.jsonl", "ab") as file:
            self.bytes += file.write(line)
        self.rows += len(rows)
        self._longest_line = max(self._longest_line, len(line))
        fitting = len(rows) * _BYTES_A_FILE // len(line)
        self._rows_a_line = max(1, min(fitting, 2 * self._rows_a_line, _MOST_ROWS_A_LINE))

    def relation(self, blank_types: Mapping[str, str]) -> tuple[str, list[Column]]:
        """After `flush`. `blank_types` are for columns that had only None, by lower-case name."""
        if not self._columns:
            raise OndatraError(f"{self._shown}: fetch() gave only empty dicts.", "Give each row a column.")
        columns, read, values = [], ["n: 'BIGINT'"], []
        for name, (number, profile) in self._columns.items():
            kind = profile.column_type() or blank_types.get(name.lower(), "VARCHAR")
            read.append(f"c{number}: '{kind if kind in _READ_AS_THEY_ARE else 'VARCHAR'}[]'")
            value = f"unhex(c{number})" if kind == "BLOB" else f"CAST(c{number} AS {kind})"
            values.append(f"{value} AS {identifier(name)}")
            columns.append(Column(name, kind))
        lines = (
            f"read_json({literal(_not_a_glob(self._stem) + '-*.jsonl')}, format = 'newline_delimited', "
            f"columns = {{{', '.join(read)}}}, hive_partitioning = false, "
            f"maximum_object_size = {max(self._longest_line + 1, _BYTES_A_FILE)})"
        )
        # A column that a line lacks is padded with NULLs to the length of range(n).
        spread = ", ".join(f"unnest(c{number}) AS c{number}" for number, _ in self._columns.values())
        return f"(SELECT {', '.join(values)} FROM (SELECT unnest(range(n)), {spread} FROM {lines}))", columns

    def _new_column(self, key: object) -> tuple[int, Profile]:
        if not isinstance(key, str) or not key or "\0" in key or not _is_unicode(key):
            raise OndatraError(
                f"{self._shown}: a row has the key {key!r}, which cannot name a column.",
                "Use text that is not empty.",
            )
        name = str.__str__(key)
        if (other := self._spellings.setdefault(name.lower(), name)) != name:
            raise OndatraError(
                f"{self._shown}: the keys {other!r} and {name!r} would be one column: SQL ignores case.",
                "Spell them alike, or rename one.",
            )
        if len(self._columns) == MOST_COLUMNS:
            raise OndatraError(
                f"{self._shown}: its rows have over {MOST_COLUMNS:,} different keys, the limit.",
                "If the keys are data, yield a row for each, or put them in one nested dict.",
            )
        self._columns[name] = (len(self._columns), Profile())
        return self._columns[name]

    def _unfit(self, name: object, error: Exception) -> OndatraError:
        return OndatraError(
            f"{self._shown}: cannot store a value of {name!r}: {error}.",
            "Convert it in fetch() to text, a number, a time, bytes, a list or a dict.",
        )


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)


def _not_a_glob(path: str) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in path)
