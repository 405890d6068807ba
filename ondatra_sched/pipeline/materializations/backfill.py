"""Fills in a new column for the rows already held, so that they do not look like other rows."""

from collections.abc import Sequence

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.keys import same_key, same_row
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.session import Column

_ID = "_ondatra_id"


def fill_by_key(aligned: AlignedBatch, fresh: Sequence[Column]) -> int:
    """Returns the number of rows that got a value."""
    same = same_key(aligned.key)
    if aligned.batch.kind == "scd2":
        # A version that is about to end never had the new value.
        same = f"a.is_current AND {same_row(aligned.key, _others(aligned.given, fresh))}"
    names = [identifier(column.name) for column in fresh]
    gains = " OR ".join(f"(a.{name} IS NULL AND b.{name} IS NOT NULL)" for name in names)
    values = ", ".join(f"{name} = coalesce(a.{name}, b.{name})" for name in names)
    return int(
        aligned.session.value(
            f"UPDATE {aligned.table} AS a SET {values} FROM {aligned.rows} AS b WHERE {same} AND ({gains})"
        )
    )


def fill_by_values(aligned: AlignedBatch, added: Sequence[Column], returned: Sequence[Column]) -> int:
    """Pairs held rows with the source's on their other columns. Returns the number of pairs.

    A column that has `returned` is NULL only in the rows from while it was away.
    """
    session, fresh = aligned.session, [*added, *returned]
    held, _ = session.scratch(f"SELECT *, row_number() OVER () AS {_ID} FROM {aligned.table}")
    source, _ = session.scratch(f"SELECT *, row_number() OVER () AS {_ID} FROM {aligned.source}")
    pairs, _ = session.scratch("SELECT 0::BIGINT AS held, 0::BIGINT AS source LIMIT 0")
    eligible = "is_current" if aligned.batch.kind == "scd2" else "true"
    rounds = [(_others(aligned.given, added), eligible)]
    if returned:
        blank = "".join(f" AND {identifier(column.name)} IS NULL" for column in returned)
        rounds.append((_others(aligned.given, fresh), eligible + blank))
    count = 0
    for columns, condition in rounds:
        if columns:
            free_held = _ranked(held, columns, f"{condition} AND {_ID} NOT IN (SELECT held FROM {pairs})")
            free_source = _ranked(source, columns, f"{_ID} NOT IN (SELECT source FROM {pairs})")
            count += session.value(
                f"INSERT INTO {pairs} SELECT a.id, b.id "
                f"FROM {free_held} AS a JOIN {free_source} AS b USING (h, n)"
            )
    names = [identifier(column.name) for column in fresh]
    filled = ", ".join(f"coalesce(a.{name}, b.{name}) AS {name}" for name in names)
    # WriteResult anew rather than updated by rowid, which a column of that name would hide.
    session.run(
        f"DELETE FROM {aligned.table}; INSERT INTO {aligned.table} "
        f"SELECT a.* EXCLUDE ({_ID}) REPLACE ({filled}) FROM {held} AS a "
        f"LEFT JOIN {pairs} AS p ON p.held = a.{_ID} LEFT JOIN {source} AS b ON p.source = b.{_ID} "
        f"ORDER BY a.{_ID}"
    )
    return count


def _ranked(relation: str, columns: Sequence[Column], condition: str) -> str:
    hashed = f"SELECT {_ID} AS id, {row_hash(columns)} AS h FROM {relation} WHERE {condition}"
    return f"(SELECT *, row_number() OVER (PARTITION BY h ORDER BY id DESC) AS n FROM ({hashed}))"


def _others(columns: Sequence[Column], these: Sequence[Column]) -> list[Column]:
    left_out = set(these)
    return [column for column in columns if column not in left_out]
