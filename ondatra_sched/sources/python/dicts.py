"""Writes dicts to files that DuckDB reads: a line of JSON for each few thousand, column by column."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import chain, repeat
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.values import IMMUTABLE, Profile, UnfitValue, freeze
from ondatra_sched.sql.quoting import identifier, literal

MOST_COLUMNS = 2000
_MOST_ROWS_A_LINE = 2048
# DuckDB parses a whole file at once, so their size sets its memory.
_BYTES_A_FILE = 1 << 20
_READ_AS_THEY_ARE = ("BOOLEAN", "BIGINT", "DOUBLE", "JSON")
_is_immutable = IMMUTABLE.issuperset


class DictFiles:
    def __init__(self, stem: str, shown: str) -> None:
        self._stem = stem
        self._shown = shown
        self._waiting: list[dict[Any, Any]] = []
        self._rows_a_line = 16
        self._longest_line = 0
        self._columns: dict[str, tuple[int, Profile]] = {}
        self._spellings: dict[str, str] = {}
        self._digest = sha256()
        self.rows = self.bytes = 0

    def add(self, row: Mapping[Any, Any]) -> None:
        """Take a copy, as the source may reuse the dict or what is in it."""
        copy = dict(row)
        if not _is_immutable(map(type, copy.values())):
            for name, value in copy.items():
                if type(value) not in IMMUTABLE:
                    try:
                        copy[name] = freeze(value)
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
        # Finding the keys in their order is slow, and only new columns need it.
        keys = set().union(*rows)
        names = self._columns if keys <= self._columns.keys() else dict.fromkeys(chain.from_iterable(rows))
        for name in filter(keys.__contains__, names):
            number, profile = self._columns.get(name) or self._new_column(name)
            try:
                values, nans = profile.encode(list(map(dict.get, rows, repeat(name))))
                parts.append(f'"c{number}":{values},"nan{number}":{nans}'.encode())
            except (UnfitValue, ValueError) as error:  # such as half a surrogate pair
                raise self._unfit(name, error) from None
        line = b",".join(parts) + b"}\n"
        with open(f"{self._stem}-{self.bytes // _BYTES_A_FILE:09}.jsonl", "ab") as file:
            self.bytes += file.write(line)
        self._digest.update(line)
        self.rows += len(rows)
        self._longest_line = max(self._longest_line, len(line))
        fitting = len(rows) * _BYTES_A_FILE // len(line)
        self._rows_a_line = max(1, min(fitting, 2 * self._rows_a_line, _MOST_ROWS_A_LINE))

    def finish(self) -> dict[str, Any]:
        """Describe the files, for `dict_relation`. A column that had only None has no type."""
        self.flush()
        if self.rows and not self._columns:
            raise OndatraError(f"{self._shown}: fetch() gave only empty dicts.", "Give each row a column.")
        columns = [(name, profile.column_type()) for name, (_, profile) in self._columns.items()]
        return {
            "stem": self._stem,
            "columns": columns,
            "digest": digest(columns, self._digest.hexdigest()),
            "with_nans": [name for name, (_, profile) in self._columns.items() if profile.has_nan],
            "rows": self.rows,
            "row_bytes": self.bytes // max(self.rows, 1),
            "longest_line": self._longest_line,
        }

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


def dict_relation(files: Mapping[str, Any], types: Sequence[str]) -> str:
    """Return a relation over the files that `DictFiles.finish` described, given a type for each column."""
    lists, values = {}, []
    for number, ((name, _), kind) in enumerate(zip(files["columns"], types, strict=True)):
        lists[f"c{number}"] = kind if kind in _READ_AS_THEY_ARE else "VARCHAR"
        value = f"unhex(c{number})" if kind == "BLOB" else f"CAST(c{number} AS {kind})"
        if kind == "DOUBLE" and name in files["with_nans"]:
            lists[f"nan{number}"] = "INTEGER"
            value = f"CASE WHEN nan{number} = 1 THEN 'nan'::DOUBLE ELSE {value} END"
        values.append(f"{value} AS {identifier(name)}")
    declared = "".join(f", {name}: '{kind}[]'" for name, kind in lists.items())
    lines = (
        f"read_json({literal(_not_a_glob(files['stem']) + '-*.jsonl')}, format = 'newline_delimited', "
        f"columns = {{n: 'BIGINT'{declared}}}, hive_partitioning = false, "
        f"maximum_object_size = {max(files['longest_line'] + 1, _BYTES_A_FILE)})"
    )
    # A column that a line lacks is padded with NULLs to the length of range(n).
    spread = ", ".join(f"unnest({name}) AS {name}" for name in lists)
    return f"(SELECT {', '.join(values)} FROM (SELECT unnest(range(n)), {spread} FROM {lines}))"


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)


def _not_a_glob(path: str) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in path)
