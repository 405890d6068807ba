"""Brings new rows into an append, merge or scd2 table."""

from collections.abc import Sequence
from dataclasses import replace

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations import keys, scd2
from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch, Edit
from ondatra_sched.pipeline.materializations.append import append
from ondatra_sched.pipeline.materializations.backfill import fill_by_key, fill_by_values
from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.materializations.merge import merge
from ondatra_sched.runs.console import counted
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import is_too_large, net
from ondatra_sched.warehouse.fingerprint import fingerprint
from ondatra_sched.warehouse.schema_evolution import Fit, SchemaEvolution, storable
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import WriteResult

_EDITS = {"append": append, "merge": merge, "scd2": scd2.add_versions}


def keep_history(session: Session, batch: Batch) -> WriteResult:
    """Inside a transaction, which a refusal must roll back."""
    if batch.volatile and not (batch.unique_key or batch.fetched):
        raise OndatraError(
            f"{batch.name}: its query gives other values each time (now(), random() or the like), "
            "so append would add every row again on every run.",
            "Add a directive @unique_key: COLUMN.",
        )
    if batch.held_kind not in _EDITS:
        batch.memory.clear()
    if batch.held and batch.fetched and not batch.source_rows:
        batch = _with_last_columns(batch, batch.held)
    if batch.kind == "scd2":
        scd2.refuse_reserved_names(batch, batch.source_columns)
    written = _Update(session, batch, batch.held).write() if batch.held else _create(session, batch)
    batch.memory.update(
        columns=[column.name.lower() for column in batch.source_columns],
        rows=batch.source_rows,
        at=scd2.this_moment(batch).isoformat(),
        versioned=batch.kind == "scd2" or batch.memory.get("versioned", False),
    )
    return written


def _create(session: Session, batch: Batch) -> WriteResult:
    given = [storable(column) for column in batch.source_columns]
    columns = given + (scd2.VALIDITY if batch.kind == "scd2" else [])
    declared = ", ".join(f"{identifier(name)} {kind}" for name, kind in columns)
    session.run(f"CREATE TABLE {batch.table} ({declared})")
    aligned = _arrive(session, batch, Fit(columns, given))
    count = session.value(f"INSERT INTO {batch.table} {aligned.padded(aligned.rows, **scd2.opened(batch))}")
    return WriteResult(columns, fingerprint(session, batch.table, columns), count, 0)


def _arrive(session: Session, batch: Batch, fit: Fit) -> AlignedBatch:
    """Refuses rows whose keys are NULL or repeated."""

    def converted(relation: str) -> str:
        return _evolution(session, batch).converted(relation, batch.source_columns, fit)

    key = keys.columns_named(batch.unique_key, fit.given, f"{batch.name}: @unique_key")
    source, change = converted(batch.source), batch.change
    aligned = AlignedBatch(
        session,
        batch,
        fit.columns,
        fit.given,
        key,
        held_rows=batch.held.fingerprint.rows if batch.held else 0,
        source=source,
        rows=converted(f"({change.rows(1)})") if change and batch.held else source,
        touched=converted(f"({change.rows()})") if change and batch.held else None,
    )
    if key:
        keys.refuse_bad_keys(aligned)
    if key and batch.fetched:
        source = keys.last_of_each_key(session, source, key)
        return replace(aligned, source=source, rows=source)
    return aligned


class _Update:
    def __init__(self, session: Session, batch: Batch, held: WriteResult) -> None:
        self._session = session
        self._held = held
        self._last_names = _last_names(batch, held)
        self._is_adopted = batch.kind == "scd2" and batch.held_kind != "scd2"
        self._is_rekeyed = (batch.kind, list(batch.unique_key)) != (
            batch.held_kind,
            list(batch.held_key or ()),
        )
        same_names = self._last_names == {column.name.lower() for column in batch.source_columns}
        is_steady = same_names and not (self._is_rekeyed or batch.edited)
        self._batch = batch if is_steady else replace(batch, change=None)
        self._notes: list[str] = []

    def write(self) -> WriteResult:
        session, batch = self._session, self._batch
        fit = self._fit()
        aligned = _arrive(session, batch, fit)
        if self._is_adopted:
            scd2.open_adopted_rows(session, batch)
        filled = self._fill(aligned, fit)
        if batch.kind == "scd2" and not aligned.touched:
            keys.refuse_held_repeats(aligned, scd2.current_rows(batch.table))
        elif batch.kind == "merge" and self._is_rekeyed:
            keys.refuse_held_repeats(aligned, batch.table)
        is_reshaped = bool(filled or self._is_adopted or fit.added or fit.retyped)
        written = self._apply(aligned, _EDITS[batch.kind](aligned), is_reshaped)
        if not aligned.key:
            self._refuse_changed_values(batch.source_rows - written.inserted)
        return written

    def _fit(self) -> Fit:
        batch, columns = self._batch, self._held.columns
        if self._is_adopted:
            columns = scd2.adopt(self._session, batch, columns)
            self._notes.append("columns valid_from, valid_to and is_current added to the rows it held")
        elif batch.kind == "scd2":
            scd2.refuse_lost_validity(batch, columns)
        rows = f"({batch.change.rows()})" if batch.change else batch.source
        fit = _evolution(self._session, batch).fit(columns, rows, batch.source_columns)
        gone = self._last_names - {column.name.lower() for column in fit.given}
        self._notes += [f"column {name} added, as {kind}" for name, kind in fit.added]
        self._notes += [f"column {name} widened from {was} to {kind}" for was, (name, kind) in fit.retyped]
        self._notes += [
            f"column {name} is no longer in its source: it is kept, and NULL in new rows"
            for name, _ in columns
            if name.lower() in gone
        ]
        return fit

    def _fill(self, aligned: AlignedBatch, fit: Fit) -> int:
        batch = self._batch
        returned = [c for c in fit.given if c.name.lower() not in self._last_names and c not in fit.added]
        if batch.fetched:
            returned = []  # an optional field comes and goes from one fetch to the next
        fresh = [*fit.added, *returned]
        if not fresh or (batch.fetched and not aligned.key):
            return 0
        if aligned.key and not set(aligned.key) & set(fresh):
            return 0 if batch.kind == "merge" else fill_by_key(aligned, fresh)
        paired = fill_by_values(aligned, fit.added, returned)
        if aligned.key:
            self._refuse_changed_values(paired)
        return paired

    def _apply(self, aligned: AlignedBatch, edit: Edit, is_reshaped: bool) -> WriteResult:
        session, table, columns = self._session, aligned.table, aligned.columns
        is_bulk = not aligned.touched and is_too_large(self._batch.source_rows, 0, aligned.held_rows)
        if is_bulk and self._batch.fetched and not aligned.key:
            # A change this large is of no use to dependants, and a copy of it would sit in memory.
            count = session.value(f"INSERT INTO {table} {edit.added[0]}")
            return WriteResult(columns, fingerprint(session, table, columns), count, 0, None, self._notes)
        change = net(session, columns, edit.added, [f"FROM {edit.replaced}"] if edit.replaced else [])
        if change.deleted:
            session.run(f"DELETE FROM {table} AS a USING {edit.replaced} AS b WHERE {edit.where}")
        if change.inserted:
            session.run(f"INSERT INTO {table} {change.rows(1)}")
        if is_reshaped:
            total, known = fingerprint(session, table, columns), None
        else:
            total, known = self._held.fingerprint.plus(change.fingerprint), change
        return WriteResult(columns, total, change.inserted, change.deleted, known, self._notes)

    def _refuse_changed_values(self, recognised: int) -> None:
        """Without a key, an edit that both takes rows away and brings others may be the same rows twice."""
        batch = self._batch
        lost = batch.memory.get("rows", self._held.fingerprint.rows) - recognised
        gained = batch.source_rows - recognised
        if batch.edited and not batch.fetched and lost > 0 and gained > 0:
            raise OndatraError(
                f"{batch.name}: since the edit, its query no longer gives {counted(lost, 'row')} that it "
                f"did, and gives {gained:,} that the table lacks. If they are the same rows with other "
                "values, the table would hold them twice.",
                "Add a directive @unique_key that names columns the table already has. If they really are "
                "other rows, run it once with WHERE false first. Nothing was written.",
            )


def _evolution(session: Session, batch: Batch) -> SchemaEvolution:
    return SchemaEvolution(session, batch.table, batch.name, untyped=batch.fetched)


def _last_names(batch: Batch, held: WriteResult) -> set[str]:
    """The source's columns at the last call."""
    return set(batch.memory.get("columns", [column.name.lower() for column in held.columns]))


def _with_last_columns(batch: Batch, held: WriteResult) -> Batch:
    """An empty fetch says nothing about columns."""
    names = _last_names(batch, held) | {name.lower() for name in batch.unique_key}
    columns: Sequence[Column] = [column for column in held.columns if column.name.lower() in names]
    source = f"(SELECT {keys.listed(columns)} FROM {batch.table} LIMIT 0)"
    return replace(batch, source=source, source_columns=columns)
