"""Fetches what changed in the tables of one database, from one snapshot, to files.

No warehouse is open meanwhile, and nothing is remembered until a copy commits. So a kill loses nothing.
"""

import os
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from tempfile import mkdtemp
from typing import Any, NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.databases.database import Database, Field, Outdated, Rows, Snapshot, Table
from ondatra_sched.sources.databases.table_read import TableRead

_FORMAT = 1
_ATTEMPTS = 8
_SUM_BYTES = 8


class Wanted(NamedTuple):
    reads: Sequence[TableRead]  # of one table, by all the models
    remembered: Mapping[str, Any]  # what was committed with our copy; empty if there is no sound copy


@dataclass
class Fetched:
    remembered: dict[str, Any]  # to commit with the copy
    is_volatile: bool
    rows: Rows | None = None  # None if nothing changed
    fields: Sequence[Field] = ()
    blanks: Sequence[str] = ()  # columns that stay NULL, and are there so that an EXCLUDE finds them
    blocks: Sequence[int] | None = None  # those that `rows` replaces; None for the whole table

    @property
    def has_blocks(self) -> bool:
        return "blocks" in self.remembered


def fetch_tables(
    database: Database, wanted: Mapping[str, Wanted], folder: str
) -> dict[str, Fetched | OndatraError]:
    """Returns, by the same keys, what was fetched or why that table failed. A lost server is raised."""
    for _ in range(_ATTEMPTS):
        try:
            with database.snapshot([reads[0].path for reads, _ in wanted.values()]) as snapshot:
                return {
                    key: _attempt(snapshot, table, folder)
                    for key, table in wanted.items()
                    if not database.is_stopped
                }
        except Outdated:
            continue
    raise database.endpoint.failure(
        f"its tables were rewritten or locked during each of {_ATTEMPTS} attempts to read them.",
        "The next run tries again.",
    )


def changed_blocks(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[int]:
    """Returns the blocks that differ between two memories of a table."""
    return sorted({int.from_bytes(entry[:2]) for entry in _entries(before) ^ _entries(after)})


def _attempt(snapshot: Snapshot, wanted: Wanted, folder: str) -> Fetched | OndatraError:
    reads, remembered = wanted
    try:
        with snapshot.confined():
            table = snapshot.table(reads[0].path, lambda name: any(read.wants(name) for read in reads))
            return _fetch(table, reads, remembered, os.path.join(mkdtemp(dir=folder), "rows"))
    except OndatraError as error:
        return error


def _fetch(table: Table, reads: Sequence[TableRead], before: Mapping[str, Any], file: str) -> Fetched:
    names = [name for name in table.names if any(read.wants(name) for read in reads)]
    if twins := [name for name in names if [*map(str.lower, names)].count(name.lower()) > 1]:
        raise OndatraError(
            f"the columns {' and '.join(twins)} differ only in case, so DuckDB cannot tell them apart.",
            "Read a view that renames one of them.",
        )
    excluded = {name for read in reads for name in read.excluded}
    blanks = [*{name.lower(): name for name in table.names if name not in names}.values()]
    blanks = [name for name in blanks if name.lower() in excluded]
    now: dict[str, Any] = {"recipe": digest(_FORMAT, table.names, names, blanks, table.recipe)}
    if before.get("recipe") != now["recipe"]:
        before = {}
    checksums = table.checksums()
    if checksums is not None:
        now["blocks"] = _packed(checksums)
        if now["blocks"] == before.get("blocks"):
            return Fetched(dict(before), table.is_volatile)
    fields = table.fields()
    now |= {"fields": digest(fields), "unread": [name for name in table.names if name not in names]}
    blocks = None
    has_row_ids = "rowid" not in map(str.lower, [*names, *blanks])  # such a column hides DuckDB's own
    if checksums and has_row_ids and "blocks" in before and before["fields"] == now["fields"]:
        changed = changed_blocks(before, now)
        blocks = changed if len(changed) <= len(checksums) // 2 else None
    rows = table.save(fields, blocks, file)
    if checksums is None:
        now["checksum"] = rows.checksum
    return Fetched(now, table.is_volatile, None if now == before else rows, fields, blanks, blocks)


def _packed(checksums: Mapping[int, object]) -> str:
    entries = (
        block.to_bytes(2) + blake2b(repr(checksum).encode(), digest_size=_SUM_BYTES).digest()
        for block, checksum in sorted(checksums.items())
    )
    return b64encode(b"".join(entries)).decode()


def _entries(remembered: Mapping[str, Any]) -> set[bytes]:
    data, size = b64decode(remembered["blocks"]), 2 + _SUM_BYTES
    return {data[start : start + size] for start in range(0, len(data), size)}
