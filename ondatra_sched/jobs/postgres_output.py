"""Saves rows of PostgreSQL's text to a file, one at a time."""

import csv
import json
import os
import tempfile
from collections.abc import Iterable

from ondatra_sched.jobs.output import unwritable
from ondatra_sched.project.atomic import Replacing
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.export import as_text_cell, export
from ondatra_sched.warehouse.session import Session

TextRow = list[str | None]

# By the oid in pg_type. Any other type is kept as its text.
_BOOLEAN, _NUMERIC = 16, 1700
_TYPES = {
    _BOOLEAN: "BOOLEAN",
    20: "BIGINT",
    21: "SMALLINT",
    23: "INTEGER",
    114: "JSON",
    700: "FLOAT",
    701: "DOUBLE",
    1082: "DATE",
    1083: "TIME",
    1114: "TIMESTAMP",
    1184: "TIMESTAMPTZ",
    2950: "UUID",
    3802: "JSON",
}
_MOST_DECIMAL_DIGITS = 38
_SHORTEST_LINE_LIMIT = 2 * 1024 * 1024


def save(columns: list[str], types: list[int], rows: Iterable[TextRow], path: str) -> int:
    """Returns the number of rows."""
    try:
        return (_save_csv if path.lower().endswith(".csv") else _save_typed)(columns, types, rows, path)
    except OSError as error:
        raise unwritable(path, error) from error


def _save_csv(columns: list[str], types: list[int], rows: Iterable[TextRow], path: str) -> int:
    spellings = [_spell_boolean if oid == _BOOLEAN else as_text_cell for oid in types]
    count = 0
    with Replacing(path) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text_cell, columns))
        for row in rows:
            writer.writerow([text and spell(text) for spell, text in zip(spellings, row, strict=True)])
            count += 1
    return count


def _spell_boolean(text: str) -> str:
    return "true" if text == "t" else "false"


def _save_typed(columns: list[str], types: list[int], rows: Iterable[TextRow], path: str) -> int:
    """Through a spool beside the draft, since the system's temporary folder may be held in memory."""
    digits = {index: _Digits() for index, oid in enumerate(types) if oid == _NUMERIC}
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".spool", dir=os.path.dirname(path)) as folder:
        spool = os.path.join(folder, "rows.jsonl")
        longest = _SHORTEST_LINE_LIMIT
        with open(spool, "w", encoding="ascii") as file:
            for row in rows:
                for index, seen in digits.items():
                    seen.add(row[index])
                longest = max(longest, file.write(f'{{"cells":{json.dumps(row)}}}\n') + 1)
        casts = []
        for index, (column, oid) in enumerate(zip(columns, types, strict=True)):
            kind = digits[index].type() if index in digits else _TYPES.get(oid, "VARCHAR")
            casts.append(f"cells[{index + 1}]::{kind} AS {identifier(column)}")
        query = (
            f"SELECT {', '.join(casts)} FROM read_ndjson({literal(spool)}, columns = {{cells: 'VARCHAR[]'}}, "
            f"hive_partitioning = false, maximum_object_size = {longest})"
        )
        with Session(settings={"threads": "1", "enable_external_file_cache": "false"}) as session:
            return export(session, query, path)


class _Digits:
    """A sum's numeric has no declared size, so the values decide; those that fit no DECIMAL stay text."""

    def __init__(self) -> None:
        self._whole = self._scale = 0
        self._finite = True

    def add(self, text: str | None) -> None:
        if text:
            whole, _, fraction = text.lstrip("-").partition(".")
            self._finite &= whole.isdecimal()
            self._whole, self._scale = max(self._whole, len(whole)), max(self._scale, len(fraction))

    def type(self) -> str:
        fits = self._finite and self._whole + self._scale <= _MOST_DECIMAL_DIGITS
        return f"DECIMAL({_MOST_DECIMAL_DIGITS}, {self._scale})" if fits else "VARCHAR"
