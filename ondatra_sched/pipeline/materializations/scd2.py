"""Materializes `scd2`, which keeps every version of each key, with the time that it was valid."""

from collections.abc import Sequence
from datetime import datetime

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations import keys
from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.materializations.history import write_history
from ondatra_sched.pipeline.materializations.history_kind import Edit, HistoryKind
from ondatra_sched.pipeline.materializations.keys import matching, same_key, unmatched
from ondatra_sched.pipeline.materializations.write import Write
from ondatra_sched.runs.console import counted
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import WriteResult

_MOMENT = "TIMESTAMP WITH TIME ZONE"
VALIDITY = [Column("valid_from", _MOMENT), Column("valid_to", _MOMENT), Column("is_current", "BOOLEAN")]


def write(job: Write) -> WriteResult:
    return write_history(Scd2, job)


class Scd2(HistoryKind):
    own_columns = VALIDITY
    is_current = "is_current"
    keeps_versions = True

    def __init__(self, session: Session, batch: Batch) -> None:
        super().__init__(session, batch)
        self._refuse_reserved_names(batch.source_columns)

    def own_values(self) -> dict[str, str]:
        return {"valid_from": _moment(self.batch.moment), "is_current": "true"}

    def take_over(self, columns: Sequence[Column]) -> Sequence[Column]:
        batch = self.batch
        lost = keys.without(VALIDITY, columns)
        if lost and batch.held_kind == batch.kind:
            raise OndatraError(
                f"{batch.name} no longer has its column {lost[0].name} of type {lost[0].type}.",
                f"Put it back, or discard the history with `ondatrasql run --reset {batch.name}`.",
            )
        if batch.held_kind and batch.held_kind != batch.kind and not batch.memory.get("versioned"):
            self._refuse_reserved_names(columns)
        # A table that another tool built may have these columns already, with other types.
        spellings = {column.name.lower(): column.name for column in columns}
        for name, kind in lost:
            actions = [f"ALTER {name} TYPE {kind}"] if name in spellings else [f"ADD {name} {kind}"]
            actions += [f"RENAME {name} TO {name}"] if spellings.get(name, name) != name else []
            self.session.run(";".join(f"ALTER TABLE {batch.table} {action}" for action in actions))
        return self.session.columns(batch.table) if lost else columns

    def prepare(self) -> bool:
        """Make versions of the rows of another kind, keeping the times of a dbt snapshot."""
        batch = self.batch
        if batch.held_kind == batch.kind:
            return False
        names = {column.name.lower() for column in self.session.columns(batch.table)}
        start, end = (
            f"coalesce({name}, dbt_{name}::TIMESTAMPTZ)" if f"dbt_{name}" in names else name
            for name in ("valid_from", "valid_to")
        )
        since, now = _moment(batch.last_moment or batch.now), _moment(batch.now)
        self.session.run(
            f"UPDATE {batch.table} SET valid_from = coalesce({start}, {since}), valid_to = {end}, "
            f"is_current = coalesce({end} > {now}, true) WHERE is_current IS NULL"
        )
        return True

    def gains_column(self, key: Sequence[Column], others: Sequence[Column]) -> str:
        # A version that is about to end never had the new value.
        return f"a.is_current AND {keys.same_row(key, others)}"

    def edit(self, aligned: AlignedBatch) -> Edit:
        session, key, start = self.session, aligned.key, self.own_values()
        current = current_rows(aligned.table)
        if aligned.touched:
            current, _ = session.scratch(f"FROM {matching(current, aligned.touched, same_key(key))}")
        else:
            keys.refuse_held_repeats(aligned, current)
        unchanged = keys.nearly_same_row(aligned, aligned.given)
        ending, count = session.scratch(f"FROM {unmatched(current, aligned.rows, unchanged)}")
        if count and not self.batch.source_rows:
            raise _emptied(self.batch, count)
        added = [
            f"SELECT * REPLACE ({start['valid_from']} AS valid_to, false AS is_current) FROM {ending}",
            aligned.padded(
                unmatched(aligned.rows, unmatched(current, ending, same_key(key)), same_key(key)), **start
            ),
        ]
        # Rows from before the model had this key may lack it.
        on_key = same_key(key, "=" if aligned.touched else "IS NOT DISTINCT FROM")
        return Edit(added, ending, f"{on_key} AND a.is_current")

    def _refuse_reserved_names(self, columns: Sequence[Column]) -> None:
        reserved = {column.name for column in VALIDITY}
        if taken := [column.name for column in columns if column.name.lower() in reserved]:
            raise OndatraError(
                f"{self.batch.name} has a column {taken[0]}, a name that scd2 needs for its own.",
                "Give the column another name.",
            )


def current_rows(table: str) -> str:
    return f"(FROM {table} WHERE is_current)"


def _emptied(batch: Batch, count: int) -> OndatraError:
    return OndatraError(
        f"{batch.name}: its source is empty, which would close {counted(count, 'current row')}. "
        "The history is held as it was.",
        "Restore the source. If they have all really gone, close them yourself: "
        f"UPDATE {batch.name} SET valid_to = now(), is_current = false WHERE is_current",
    )


def _moment(moment: datetime) -> str:
    return f"TIMESTAMPTZ '{moment.isoformat()}'"
