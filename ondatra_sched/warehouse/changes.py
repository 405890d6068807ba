"""A change to a table, as signed rows: finding one, and applying one."""

from collections.abc import Sequence
from dataclasses import dataclass

from ondatra_sched.sql.quoting import identifier, identifiers
from ondatra_sched.sql.types import is_decimal
from ondatra_sched.warehouse.buckets import differing_buckets, in_buckets
from ondatra_sched.warehouse.fingerprint import Fingerprint, is_plain, row_hash
from ondatra_sched.warehouse.session import Column, Session

SIGN = "_ondatra_sign"
ROW_ID = "_ondatra_row"

# What one changed row costs, in rows of a rebuild: a deleted row has to be found first.
_INSERT_COST = 3
_DELETE_COST = 12
_TRIVIAL_ROWS = 64
_MOST_MATCHED_OUTRIGHT = 20_000
_MOST_MATCHED = 100_000


class NotIncremental(Exception):
    """The table has to be rebuilt. The subclass is the kind of reason, and the text is the reason."""

    def __init__(self, reason: str, *, is_lasting: bool = False, is_loss: bool = False) -> None:
        super().__init__(reason)
        self.is_lasting = is_lasting  # it holds for the next change too
        self.is_loss = is_loss  # finding it out wasted much of a rebuild's time


class Unsupported(NotIncremental):
    """The query, or what is known of its inputs, does not allow a change to be worked out."""


class TooCostly(NotIncremental):
    """A rebuild is quicker."""


class TooLarge(TooCostly):
    """The change reaches so many rows that the rebuilt table will differ much."""


class OwnFault(NotIncremental):
    """Our own code failed. The exception is its `__cause__`."""


@dataclass(frozen=True)
class Change:
    """`relation` has the table's columns and SIGN, 1 or -1. Only in a stage does a row both come and go."""

    relation: str
    columns: Sequence[Column]
    inserted: int
    deleted: int
    digest: int
    is_at_end: bool = False  # it only adds rows, where a rebuild too would have put them: last

    @staticmethod
    def none(columns: Sequence[Column]) -> "Change":
        return Change(f"({empty([*columns, Column(SIGN, 'TINYINT')])})", columns, 0, 0, 0)

    @property
    def fingerprint(self) -> Fingerprint:
        """What it adds to the table's."""
        return Fingerprint(self.inserted - self.deleted, self.digest)

    @property
    def size(self) -> int:
        return self.inserted + self.deleted

    def rows(self, sign: int = 0) -> str:
        """A query for the inserted rows (1), the deleted rows (-1) or both (0)."""
        return rows_of(self.relation, sign)


def rows_of(signed: str, sign: int) -> str:
    where = f" WHERE {SIGN} = {sign}" if sign else ""
    return f"SELECT * EXCLUDE ({SIGN}) FROM {signed}{where}"


def cost_share(inserted: int, deleted: int, rows: int) -> float:
    """The cost of a change as a share of rebuilding a table of `rows` rows."""
    if inserted + deleted <= _TRIVIAL_ROWS:
        return 0.0
    return (inserted * _INSERT_COST + deleted * _DELETE_COST) / max(rows, 1)


def is_too_large(inserted: int, deleted: int, rows: int) -> bool:
    return cost_share(inserted, deleted, rows) > 1


def most_rows(sign: int, rows: int) -> int:
    """How many inserted (1) or deleted (-1) rows alone are still worth applying."""
    return max(rows // (_INSERT_COST if sign > 0 else _DELETE_COST), _TRIVIAL_ROWS)


def too_large() -> TooLarge:
    return TooLarge("the change reaches too large a share of its rows")


def empty(columns: Sequence[Column]) -> str:
    """A query for no rows."""
    return f"SELECT {', '.join(f'NULL::{kind} AS {identifier(name)}' for name, kind in columns)} LIMIT 0"


def signed_rows(columns: Sequence[Column], query: str, sign: int) -> str:
    """Return a query's rows as these columns, matched by position, with a SIGN."""
    typed = ", ".join(f"CAST({identifier(name)} AS {kind}) AS {identifier(name)}" for name, kind in columns)
    names = identifiers(column.name for column in columns)
    return f"SELECT {typed}, {sign}::TINYINT AS {SIGN} FROM ({query}) AS _part({names})"


def net(
    session: Session,
    columns: Sequence[Column],
    added: Sequence[str],
    removed: Sequence[str],
    *,
    is_published: bool = True,
) -> Change:
    """Return the change that adds the rows of some queries and removes those of others, matched by position.

    Unless `is_published`, its digest adds to a `quick_fingerprint`.
    """
    parts = [
        signed_rows(columns, query, sign)
        for sign, queries in ((1, added), (-1, removed))
        for query in queries
    ]
    signed = " UNION ALL ".join(parts) or empty([*columns, Column(SIGN, "TINYINT")])
    if added and removed:
        values = ", ".join(_one_value(column) for column in columns)
        keys = [identifier(column.name) for column in columns if _joins_well(column)]
        # These tell apart what `=` does not, such as 'a' and 'A' under a collation.
        keys += [f"encode({identifier(name)})" for name, kind in columns if kind == "VARCHAR"]
        others = [column for column in columns if column.type == "DOUBLE" or not _joins_well(column)]
        keys += [row_hash(others, "_signed")] if others else []
        signed = (
            "SELECT * EXCLUDE (_ondatra_n), unnest(repeat([sign(_ondatra_n)::TINYINT], abs(_ondatra_n))) "
            f"AS {SIGN} "
            f"FROM (SELECT {values}, sum({SIGN})::BIGINT AS _ondatra_n FROM ({signed}) AS _signed "
            f"GROUP BY {', '.join(keys)} HAVING _ondatra_n <> 0)"
        )
    relation, rows = session.scratch(signed)
    return change_in(session, relation, columns, is_published) if rows else Change(relation, columns, 0, 0, 0)


def change_in(
    session: Session, relation: str, columns: Sequence[Column], is_published: bool = True
) -> Change:
    """Sum up signed rows that are already netted."""
    hashed = row_hash(columns) if is_published else _quick_hash(columns)
    totals = session.rows(
        f"SELECT count(*) FILTER ({SIGN} > 0), count(*) FILTER ({SIGN} < 0), "
        f"coalesce(sum({hashed}::HUGEINT * {SIGN}), 0) FROM {relation}"
    )
    return Change(relation, columns, *totals[0])


def quick_fingerprint(session: Session, table: str) -> Fingerprint:
    """Return enough to notice that a stage was changed. Unlike a version, it may miss a few odd values."""
    hashed = _quick_hash(session.columns(table))
    return Fingerprint(*session.rows(f"SELECT count(*), coalesce(sum({hashed}), 0) FROM {table}")[0])


def _quick_hash(columns: Sequence[Column]) -> str:
    return f"hash(hash({identifiers(column.name for column in columns)}))"


def require_row_ids(columns: Sequence[Column]) -> None:
    if any(column.name.lower() == "rowid" for column in columns):
        raise Unsupported("a column named rowid")


def locate(session: Session, table: str, change: Change, sign: int) -> str:
    """Return a temporary table of `row_id`s: one row of `table` for each changed row with that sign."""
    columns = change.columns
    require_row_ids(columns)
    keys = [identifier(column.name) for column in columns if _joins_well(column)]
    # `=` lets DuckDB skip row groups, which IS NOT DISTINCT FROM does not.
    nulls = session.rows(
        f"SELECT {''.join(f'count({key}) < count(*), ' for key in keys)} 0 FROM ({change.rows(sign)})"
    )[0]
    same = " AND ".join(
        f"held.{key} {'IS NOT DISTINCT FROM' if has_null else '='} wanted.{key}"
        for key, has_null in zip(keys, nulls, strict=False)
    )
    near = f"SEMI JOIN ({change.rows(sign)}) AS wanted ON {same}" if keys else ""
    found, count = session.scratch(f"FROM {_matched(table, change, sign, 'rowid', near)}")
    if count != (change.inserted if sign > 0 else change.deleted):
        raise Unsupported("its query does not give the same rows twice")
    return found


def _matched(table: str, change: Change, sign: int, row_id: str, near: str = "") -> str:
    return (
        f"(SELECT row_id FROM (SELECT held.{row_id} AS row_id, {row_hash(change.columns, 'held')} AS h "
        f"FROM {table} AS held {near}) "
        f"JOIN (SELECT {row_hash(change.columns)} AS h, count(*) AS n FROM ({change.rows(sign)}) GROUP BY 1) "
        "USING (h) QUALIFY row_number() OVER (PARTITION BY h ORDER BY row_id DESC) <= n)"
    )


def rows_before(session: Session, table: str, change: Change) -> str:
    """Return a query for the rows that a table had before its last change. It holds in this transaction."""
    kept = f"FROM {table}"
    if change.inserted:
        require_row_ids(change.columns)
        # Where the change was applied, its rows are the last ones, and no search is needed.
        first = session.value(f"SELECT max(rowid) FROM {table}") - change.inserted + 1
        totals = f"SELECT (count(*), sum({row_hash(change.columns)})) FROM"
        last = f"{totals} {table} WHERE rowid >= {first}"
        if session.value(f"SELECT ({last}) = ({totals} ({change.rows(1)}))"):
            kept += f" WHERE rowid < {first}"
        else:
            kept += f" WHERE rowid NOT IN (FROM {locate(session, table, change, 1)})"
    return f"{kept} UNION ALL {change.rows(-1)}" if change.deleted else kept


def delete_rows(session: Session, table: str, row_ids: str) -> None:
    session.run(f"DELETE FROM {table} WHERE rowid IN (SELECT row_id FROM {row_ids})")


def apply(session: Session, table: str, change: Change, among: tuple[str, int] | None = None) -> None:
    """`among` is a table and its size. It has the deleted rows, and maybe others, each with its ROW_ID."""
    if change.deleted:
        if not among:
            found = locate(session, table, change, -1)
        elif among[1] == change.deleted:
            found = f"(SELECT {ROW_ID} AS row_id FROM {among[0]})"
        else:
            found = _matched(among[0], change, -1, ROW_ID)
        delete_rows(session, table, found)
    if change.inserted:
        session.run(f"INSERT INTO {table} {change.rows(1)}")


def difference(session: Session, old: str, new: str, columns: Sequence[Column], rows: int) -> Change | None:
    """From one relation to another of about `rows` rows; None where that change is too large to be of use."""
    old, new = f"SELECT * FROM {old}", f"SELECT * FROM {new}"
    if rows > _MOST_MATCHED_OUTRIGHT:
        hashed = row_hash(columns)
        hashes = (f"SELECT {hashed} FROM ({side})" for side in (old, new))
        if not (
            buckets := differing_buckets(
                session, *hashes, rows=rows, most_rows=max(rows // 16, _MOST_MATCHED)
            )
        ):
            return None
        old, new = (f"{side} WHERE {in_buckets(hashed, buckets)}" for side in (old, new))
    change = net(session, columns, [new], [old])
    return None if is_too_large(change.inserted, change.deleted, rows) else change


def _joins_well(column: Column) -> bool:
    return (
        is_plain(column.type)
        or column.type in ("VARCHAR", "UUID", "DOUBLE", "HUGEINT")
        or is_decimal(column.type)
    )


def _one_value(column: Column) -> str:
    name = identifier(column.name)
    if _joins_well(column):
        return name
    # first() takes a nested value through a sort key, which turns -0.0 into 0.0.
    has_float = "DOUBLE" in column.type or "FLOAT" in column.type
    return f"list({name})[1] AS {name}" if has_float else f"first({name}) AS {name}"
