"""Finds and fetches the changed rows of a PostgreSQL table.

Every write makes a new row version, known by its place (ctid) and its transaction (xmin). So a checksum of
those two, over a range of pages, changes whenever a row there does, and no value has to be read for it.
"""

import select
from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from psycopg import errors, pq

from ondatra_sched.connections.postgres import PostgresConnection
from ondatra_sched.sources.databases.database import BLOCKS, Field, Outdated, Rows, Table, Wants
from ondatra_sched.sources.databases.postgres_types import Attribute, Types
from ondatra_sched.sources.databases.spool import write_spool

_PAGES = 4  # in a range
_SPREAD = 97  # so that the same range of two partitions falls in different blocks
_FIRST_WITH_RANGE_SCANS = 140000
_BATCH_BYTES = 1 << 20

_ATTRIBUTES = """SELECT attname, atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
# The table and its partitions. A leaf's rows can change with no new versions if its file or columns do.
_FAMILY = """WITH RECURSIVE family AS (
        SELECT %s::oid AS oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)
    SELECT oid, relkind IN ('r', 'm') AND relam = (SELECT oid FROM pg_am WHERE amname = 'heap'),
        relpersistence = 'p', pg_relation_size(oid) / current_setting('block_size')::int,
        relfilenode || (SELECT concat(array_agg((attname, attnum, atttypid, d.oid) ORDER BY attnum))
            FROM pg_attribute LEFT JOIN pg_attrdef AS d
                ON (adrelid, adnum) = (attrelid, attnum) AND attgenerated <> ''
            WHERE attrelid = c.oid AND attname = ANY(%s))
    FROM family JOIN pg_class AS c USING (oid) WHERE relkind <> 'p' ORDER BY oid"""
_ACCESS = """SELECT to_regclass(%(name)s)::oid, row_security_active(%(oid)s::oid),
    has_table_privilege(%(oid)s::oid, 'SELECT'), age('3'::xid)"""
_IN_RANGE = f"""t.ctid >= format('(%s,0)', r.n * {_PAGES})::tid
    AND t.ctid < format('(%s,0)', (r.n + 1) * {_PAGES})::tid"""


class Relation(NamedTuple):
    oid: int
    name: str  # quoted, with its schema
    kind: str


class _Leaf(NamedTuple):
    oid: int
    is_heap: bool
    is_logged: bool
    pages: int
    recipe: str


class PostgresTable(Table):
    def __init__(
        self, connection: PostgresConnection, relation: Relation, wants: Wants, life: object
    ) -> None:
        self._connection = connection
        self._name = relation.name
        connection.execute(f"SELECT FROM {relation.name} LIMIT 0")  # this locks what LOCK could not
        ((oid, has_policy, sees_versions, self._age),) = connection.execute(_ACCESS, relation._asdict())
        if oid != relation.oid:
            raise Outdated
        attributes = [Attribute(*row) for row in connection.execute(_ATTRIBUTES, [oid])]
        self.names = [attribute.name for attribute in attributes]
        wanted = [attribute for attribute in attributes if wants(attribute.name)]
        self._types = Types(connection, wanted)
        self._leaves = [_Leaf(*row) for row in connection.execute(_FAMILY, [oid, [a.name for a in wanted]])]
        # A view or a policy may depend on the clock. An unlogged table is emptied with no commit.
        is_stored = not has_policy and all(leaf.is_heap for leaf in self._leaves)
        self.is_volatile = not (is_stored and all(leaf.is_logged for leaf in self._leaves))
        self._has_blocks = (
            is_stored
            and sees_versions
            and self._types.are_self_contained
            and connection.info.server_version >= _FIRST_WITH_RANGE_SCANS
        )
        self._is_family = [leaf.oid for leaf in self._leaves] != [oid]
        self._ranges = max((leaf.pages for leaf in self._leaves), default=0) // _PAGES + 1
        self.recipe = (life, wanted, self._types.labels) if self._has_blocks else None

    def checksums(self) -> dict[int, object] | None:
        if not self._has_blocks:
            return None
        # No cast leads from xid to a number. Its distance from a fixed xid is as good, and cheap.
        total = f"count(*), bit_xor(hashtidextended(t.ctid, (age(t.xmin) - {self._age}::int8) & {2**32 - 1}))"
        grouped = " GROUP BY t.tableoid" if self._is_family else ""
        self._scan_by_range(True)
        rows = self._connection.execute(
            f"SELECT r.n, s.* FROM generate_series(0, {self._ranges - 1}::int8) AS r(n), LATERAL "
            f"(SELECT {self._leaf()}, {total} FROM {self._name} AS t WHERE {self._in_range()}{grouped}) AS s"
        ).fetchall()
        self._scan_by_range(False)
        recipes = {leaf.oid: leaf.recipe for leaf in self._leaves}
        parts: dict[int, list[object]] = defaultdict(list)
        for number, oid, count, checksum in sorted(row for row in rows if row[2]):
            parts[_block(number, oid)].append((number, recipes[oid], count, checksum))
        return dict(parts)

    def fields(self) -> list[Field]:
        return self._types.fields(self._name)

    def save(self, fields: Sequence[Field], blocks: Collection[int] | None, file: str) -> Rows:
        values = "".join(f", {field.select}" for field in fields)
        if not self._has_blocks:
            return self._spool(f"SELECT 0{values} FROM {self._name} AS t", len(fields), file)
        block = f"(r.n + {self._leaf()} * {_SPREAD}) % {BLOCKS}"
        ranges, where = f"generate_series(0, {self._ranges - 1}::int8)", self._in_range()
        if blocks is not None:
            wanted = set(blocks)
            numbers = {
                number
                for leaf in self._leaves
                for number in range(leaf.pages // _PAGES + 1)
                if _block(number, leaf.oid) in wanted
            }
            ranges = f"unnest({_array(numbers)})"
            where += f" AND {block} = ANY({_array(wanted)})"
        self._scan_by_range(True)
        # OFFSET keeps the planner from making a join of it.
        inner = f"SELECT {block}{values} FROM {self._name} AS t WHERE {where} OFFSET 0"
        rows = self._spool(f"SELECT s.* FROM {ranges} AS r(n), LATERAL ({inner}) AS s", len(fields), file)
        self._scan_by_range(False)
        return rows

    def _leaf(self) -> str:
        return "t.tableoid::int8" if self._is_family else f"{self._leaves[0].oid}::int8"

    def _in_range(self) -> str:
        if not self._is_family:
            return _IN_RANGE
        # A partition can be attached while we read. It is not part of our snapshot.
        return f"{_IN_RANGE} AND t.tableoid::int8 = ANY({_array([leaf.oid for leaf in self._leaves])})"

    def _scan_by_range(self, is_on: bool) -> None:
        value = "off" if is_on else "DEFAULT"
        self._connection.execute(f"SET LOCAL enable_seqscan = {value}; SET LOCAL jit = {value}")

    def _spool(self, query: str, width: int, file: str) -> Rows:
        with closing(self._copy(query)) as lines:  # until the COPY ends, the connection can do nothing else
            return write_spool(file, width, lines, is_whole=not self._has_blocks)

    def _copy(self, query: str) -> Generator[bytearray, None, None]:
        """Yields the lines of a COPY in batches. It calls libpq itself, to skip psycopg's work on each."""
        pgconn = self._connection.pgconn
        with self._connection.cursor().copy(f"COPY ({query}) TO STDOUT"):
            take, lines = pgconn.get_copy_data, bytearray()
            while True:
                length, line = take(1)
                if length > 0:
                    lines += line
                    if len(lines) > _BATCH_BYTES:
                        yield lines
                        lines = bytearray()
                elif length == 0:
                    select.select([pgconn.socket], [], [], 1)
                    pgconn.consume_input()
                else:
                    break
            results = list(iter(pgconn.get_result, None))
        for result in results:
            if result.status != pq.ExecStatus.COMMAND_OK:
                raise errors.error_from_result(result)
        yield lines


def _block(number: int, oid: int) -> int:
    return (number + oid * _SPREAD) % BLOCKS


def _array(numbers: Collection[int]) -> str:
    return f"'{{{','.join(map(str, sorted(numbers)))}}}'::int8[]"
