"""Applies fetched rows to our copy of a table, inside the caller's transaction.

A copy holds only the source's columns. A second table, its index, says which block each row came from:
it has the block and the hash of every row.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.databases.database import Field
from ondatra_sched.sources.databases.fetching import Fetched
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import SIGN, Change, change_in
from ondatra_sched.warehouse.fingerprint import Fingerprint, fingerprint, row_hash
from ondatra_sched.warehouse.session import QueryError, Session
from ondatra_sched.warehouse.write_result import WriteResult

BLOCK = "_ondatra_block"
HASH = "_ondatra_hash"

_ROW = "_ondatra_row"
_SURPLUS = "_ondatra_surplus"
_NO_COLUMN = "_ondatra_none"  # a table needs one, though a model may only count its rows
_SHOWN_CHARACTERS = 40


def load(session: Session, fetched: Fetched, table: str, index: str) -> WriteResult:
    """Creates or replaces the table and its index, from a fetch of all its rows."""
    with naming_bad_values(fetched):
        session.run(f"CREATE OR REPLACE TABLE {table} AS {typed_rows(fetched)}")
    columns = session.columns(table)[:-1]
    if fetched.has_blocks:
        session.run(
            f"CREATE OR REPLACE TABLE {index} AS SELECT {BLOCK}, {row_hash(columns)} AS {HASH} FROM {table}"
        )
        total = _sum(session, index)
    else:
        session.run(f"DROP TABLE IF EXISTS {index}")
        total = fingerprint(session, table, columns)
    session.run(f"ALTER TABLE {table} DROP COLUMN {BLOCK}")
    return WriteResult(columns, total, total.rows, 0)


def replace_blocks(session: Session, fetched: Fetched, table: str, index: str) -> Change:
    """Puts the fetched blocks in the place of the old ones, writing only the rows that differ."""
    columns = session.columns(table)
    hashed = f"{row_hash(columns)} AS {HASH}"
    with naming_bad_values(fetched):
        new, _ = session.scratch(f"SELECT *, {hashed} FROM ({typed_rows(fetched)})")
    old, _ = session.scratch(f"SELECT *, rowid AS {_ROW} FROM {index} WHERE {among(fetched.blocks or ())}")
    entry = f"{BLOCK}, {HASH}"
    moves, _ = session.scratch(
        f"SELECT {entry}, sum(n) AS {_SURPLUS} FROM (SELECT {entry}, 1 AS n FROM {new} "
        f"UNION ALL SELECT {entry}, -1 FROM {old}) GROUP BY {entry} HAVING sum(n) <> 0"
    )
    # A row that only moved to another block, as an UPDATE of an unread column makes it, is no change.
    net, _ = session.scratch(f"SELECT {HASH}, sum({_SURPLUS}) AS {_SURPLUS} FROM {moves} GROUP BY {HASH}")
    due = session.value(f"SELECT coalesce(-sum({_SURPLUS}), 0) FROM {net} WHERE {_SURPLUS} < 0")
    held = f"(SELECT *, {hashed}, rowid AS {_ROW} FROM {table}{'' if due else ' LIMIT 0'})"
    gone, found = session.scratch(_surplus(held, net, HASH, -1))
    if found != due:
        raise OndatraError("our copy of it is damaged.", "Fetch it again with `ondatrasql run --full`.")
    signed, _ = session.scratch(
        f"SELECT * EXCLUDE ({HASH}, {_ROW}), -1::TINYINT AS {SIGN} FROM {gone} UNION ALL "
        f"SELECT * EXCLUDE ({entry}), 1::TINYINT FROM ({_surplus(new, net, HASH, 1)})"
    )
    change = change_in(session, signed, columns)
    session.run(
        f"DELETE FROM {table} WHERE rowid IN (SELECT {_ROW} FROM {gone}); "
        f"INSERT INTO {table} {change.rows(1)}; "
        f"DELETE FROM {index} WHERE rowid IN (SELECT {_ROW} FROM ({_surplus(old, moves, entry, -1)})); "
        f"INSERT INTO {index} SELECT {entry} FROM ({_surplus(new, moves, entry, 1)})"
    )
    return change


def typed_rows(fetched: Fetched) -> str:
    """Returns a query for the fetched rows, with the copy's columns and then BLOCK."""
    assert fetched.rows
    values = [f"{_cast(number, field)} AS {identifier(field.name)}" for number, field in _numbered(fetched)]
    blanks = fetched.blanks or ([] if values else [_NO_COLUMN])
    values += [f"NULL::VARCHAR AS {identifier(name)}" for name in blanks]
    return f"SELECT {', '.join(values)}, c0 AS {BLOCK} FROM {fetched.rows.relation} AS fetched"


def indexed(session: Session, index: str) -> Fingerprint | None:
    """Returns the fingerprint of the rows that an index lists. Call it outside a transaction."""
    with suppress(QueryError):  # another client may have dropped it
        return _sum(session, index)
    return None


def among(blocks: Iterable[int]) -> str:
    return f"{BLOCK} IN (SELECT unnest({list(blocks)}::SMALLINT[]))"


@contextmanager
def naming_bad_values(fetched: Fetched) -> Iterator[None]:
    """Says which column holds a value that its type in DuckDB cannot."""
    try:
        yield
    except QueryError as error:
        if error.kind not in ("ConversionException", "InvalidInputException", "OutOfRangeException"):
            raise
        assert fetched.rows
        with Session() as session:  # the caller's transaction is lost
            for number, field in _numbered(fetched):
                for (value,) in session.rows(
                    f"SELECT left(c{number}, {_SHOWN_CHARACTERS}) FROM {fetched.rows.relation} AS fetched "
                    f"WHERE c{number} IS NOT NULL AND try({_cast(number, field)}) IS NULL LIMIT 1"
                ):
                    raise OndatraError(
                        f"column {field.name} holds {value}, which DuckDB's {field.type} cannot.",
                        "Leave the column out, mend the value, or read a view that casts it to text.",
                    ) from None
        raise


def _sum(session: Session, index: str) -> Fingerprint:
    return Fingerprint(*session.rows(f"SELECT count(*), coalesce(sum({HASH}), 0) FROM {index}")[0])


def _numbered(fetched: Fetched) -> Iterator[tuple[int, Field]]:
    return enumerate(fetched.fields, 1)


def _cast(number: int, field: Field) -> str:
    return f"CAST({field.convert.replace('{}', f'fetched.c{number}')} AS {field.type})"


def _surplus(rows: str, counts: str, keys: str, sign: int) -> str:
    """Returns a query for as many rows with each key as `counts` has too many (1) or too few (-1)."""
    return (
        f"SELECT candidate.* FROM {rows} AS candidate "
        f"JOIN (FROM {counts} WHERE {_SURPLUS} * {sign} > 0) USING ({keys}) "
        f"QUALIFY row_number() OVER (PARTITION BY {keys}) <= abs({_SURPLUS})"
    )
