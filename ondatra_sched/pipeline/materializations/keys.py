"""Matches rows on their unique keys, and refuses rows that break them."""

from collections.abc import Sequence

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.violations import find_violations
from ondatra_sched.runs.console import counted
from ondatra_sched.sql.quoting import identifier, identifiers
from ondatra_sched.warehouse.comparing import is_close
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.session import Column, Session

TIMES = "(rows)"
_PLACE = "_ondatra_place"


def columns_named(names: Sequence[str], columns: Sequence[Column], where: str) -> list[Column]:
    known = {column.name.lower(): column for column in columns}
    for name in names:
        if name.lower() not in known:
            raise OndatraError(
                f"{where} names {name}, which is not one of its columns.",
                nearest_hint(name, list(known), "columns"),
            )
    return list(dict.fromkeys(known[name.lower()] for name in names))


def listed(columns: Sequence[Column]) -> str:
    return identifiers(column.name for column in columns)


def same_key(key: Sequence[Column], operator: str = "=") -> str:
    """Return the condition that rows `a` and `b` have one key. Only `=` lets DuckDB skip row groups."""
    return " AND ".join(f"a.{identifier(name)} {operator} b.{identifier(name)}" for name, _ in key)


def same_row(key: Sequence[Column], columns: Sequence[Column]) -> str:
    """Return the condition that rows `a` and `b` are equal. The order of keys in JSON means nothing."""
    documents = [column for column in columns if column.type == "JSON"]
    tests = [same_key(key)] if key else []
    if others := without(columns, documents):
        tests.append(f"{row_hash(others, 'a')} = {row_hash(others, 'b')}")
    for a, b in ((f"a.{identifier(name)}", f"b.{identifier(name)}") for name, _ in documents):
        tests.append(f"({a} IS NOT DISTINCT FROM {b} OR json_normalize({a}) = json_normalize({b}))")
    return " AND ".join(tests) or "true"


def nearly_same_row(aligned: AlignedBatch, columns: Sequence[Column]) -> str:
    """Return `same_row`, but for the rounding in float sums."""
    rounded = [column for column in aligned.rounded if column in columns]
    close = (is_close(column, aligned.source, aligned.batch.lineage.tolerance) for column in rounded)
    return " AND ".join([same_row(aligned.key, without(columns, rounded)), *close])


def without(columns: Sequence[Column], these: Sequence[Column]) -> list[Column]:
    left_out = set(these)
    return [column for column in columns if column not in left_out]


def matching(relation: str, other: str, condition: str) -> str:
    return f"(SELECT a.* FROM {relation} AS a SEMI JOIN {other} AS b ON {condition})"


def unmatched(relation: str, other: str, condition: str) -> str:
    return f"(SELECT a.* FROM {relation} AS a ANTI JOIN {other} AS b ON {condition})"


def any_null(columns: Sequence[Column]) -> str:
    return " OR ".join(f"{identifier(name)} IS NULL" for name, _ in columns)


def repeats(relation: str, key: Sequence[Column]) -> str:
    """Return a query for the keys that are in several rows. As in SQL's UNIQUE, one with a NULL never is."""
    return (
        f"SELECT {listed(key)}, count(*) AS {identifier(TIMES)} FROM {relation} "
        f"WHERE NOT ({any_null(key)}) GROUP BY {listed(key)} HAVING count(*) > 1"
    )


def last_of_each_key(session: Session, relation: str, key: Sequence[Column]) -> str:
    """Return `relation`, less each row whose key comes again later."""
    if not session.rows(f"{repeats(relation, key)} LIMIT 1"):
        return relation
    numbered = f"(SELECT *, row_number() OVER () AS {_PLACE} FROM {relation})"
    last, _ = session.scratch(f"SELECT max({_PLACE}) FROM {numbered} GROUP BY {listed(key)}")
    return f"(SELECT * EXCLUDE ({_PLACE}) FROM {numbered} WHERE {_PLACE} IN (FROM {last}))"


def refuse_bad_keys(aligned: AlignedBatch) -> None:
    session, name, key = aligned.session, aligned.batch.name, aligned.key
    if found := find_violations(session, f"FROM {aligned.rows} WHERE {any_null(key)}"):
        raise OndatraError(
            f"{name}: its key ({_shown(key)}) is NULL in {counted(found.total, 'row')}:{found.shown}",
            "Give those rows a key, or leave them out. Nothing was written.",
        )
    if aligned.batch.is_stream:
        return
    rows = matching(aligned.source, aligned.rows, same_key(key)) if aligned.touched else aligned.source
    if found := find_violations(session, repeats(rows, key)):
        raise OndatraError(
            f"{name}: its query repeats {counted(found.total, 'key')}:{found.shown}",
            f"Add columns to @unique_key, or keep one row for each key with QUALIFY row_number() OVER "
            f"(PARTITION BY {_shown(key)} ORDER BY ...) = 1. Nothing was written.",
        )


def refuse_held_repeats(aligned: AlignedBatch, held: str) -> None:
    """Refuse held rows that share a key, since one new row must not take the place of several."""
    if found := find_violations(aligned.session, repeats(held, aligned.key)):
        batch = aligned.batch
        raise OndatraError(
            f"{batch.name}: {batch.kind} needs one row for each key, "
            f"and the table repeats {counted(found.total, 'key')}:{found.shown}",
            "Go back to the kind and key that it had, delete the rows that you do not want, "
            f"or discard them all with `ondatrasql run --reset {batch.name}`.",
        )


def _shown(key: Sequence[Column]) -> str:
    return ", ".join(column.name for column in key)
