"""Brings new rows into an append, merge or scd2 table."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations import keys
from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.backfill import fill_by_key, fill_by_values
from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.materializations.history_kind import Edit, HistoryKind
from ondatra_sched.pipeline.materializations.recognition import recognise
from ondatra_sched.pipeline.materializations.write import Write
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.state.store import FOREIGN, UNBUILT
from ondatra_sched.runs.console import counted
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import is_too_large, net
from ondatra_sched.warehouse.fingerprint import fingerprint
from ondatra_sched.warehouse.schema_evolution import Fit, SchemaEvolution, storable
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import WriteResult


def write_history(kind: type[HistoryKind], job: Write) -> WriteResult:
    """Do the `write` of a kind that keeps history."""
    model, before, rows = job.target.model, job.before, job.feed.rows()
    if not before.kind:
        job.catalog.drop(model.key)
    memory = job.state.memory = deepcopy(job.state.memory) if before.kind in HISTORY_KINDS else {}
    is_ours = before.kind not in (UNBUILT, FOREIGN)
    batch = Batch(
        name=model.name,
        table=model.table,
        kind=model.kind,
        unique_key=model.directives.unique_key,
        source=rows.relation,
        source_columns=rows.columns,
        source_rows=rows.size,
        change=rows.change if is_ours and not before.damage else None,
        held=before.held if before.kind else None,
        held_kind=before.kind if is_ours else None,
        held_key=before.unique_key,
        edited=is_ours and job.is_edited,
        volatile=model.volatile,
        is_stream=rows.is_fetched,
        now=datetime.now(UTC),
        memory=memory,
        lineage=job.feed.lineage(rows.columns, memory),
    )
    return keep_history(kind, job.session, batch)


def keep_history(kind_class: type[HistoryKind], session: Session, batch: Batch) -> WriteResult:
    """Apply a batch to its table. Call it inside a transaction, which a refusal must roll back."""
    if batch.volatile and not (batch.unique_key or batch.is_stream):
        raise OndatraError(
            f"{batch.name}: its query gives other values each time (now(), random() or the like), "
            "so append would add every row again on every run.",
            "Add a directive @unique_key: COLUMN.",
        )
    if batch.held and batch.is_stream and not batch.source_rows:
        batch = _with_last_columns(batch, batch.held)
    kind = kind_class(session, batch)
    written = _Update(kind, batch.held).write() if batch.held else _create(kind)
    types = {name.lower(): given for name, given in batch.source_columns}
    batch.memory.update(
        columns=list(types),
        types=types | batch.memory.get("types", {}),
        rows=batch.source_rows,
        at=batch.moment.isoformat(),
        versioned=kind.keeps_versions or batch.memory.get("versioned", False),
    )
    return written


def _create(kind: HistoryKind) -> WriteResult:
    session, batch = kind.session, kind.batch
    given = [storable(column) for column in batch.source_columns]
    columns = [*given, *kind.own_columns]
    session.run(f"CREATE TABLE {batch.table} ({', '.join(f'{identifier(n)} {t}' for n, t in columns)})")
    aligned = _align(session, batch, Fit(columns, given))
    count = session.value(f"INSERT INTO {batch.table} {aligned.padded(aligned.rows, **kind.own_values())}")
    return WriteResult(columns, fingerprint(session, batch.table, columns), count, 0)


def _align(session: Session, batch: Batch, fit: Fit) -> AlignedBatch:
    """Give a batch the table's names and types, and refuse keys that are NULL or repeated."""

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
    if key and batch.is_stream:
        source = keys.last_of_each_key(session, source, key)
        return replace(aligned, source=source, rows=source)
    return aligned


class _Update:
    """Applies a batch to a table that exists."""

    def __init__(self, kind: HistoryKind, held: WriteResult) -> None:
        self._kind = kind
        self._session = kind.session
        self._held = held
        batch = kind.batch
        self._last_names = _last_names(batch, held) - {column.name for column in kind.own_columns}
        same_names = self._last_names == {column.name.lower() for column in batch.source_columns}
        is_steady = same_names and not (batch.is_rekeyed or batch.edited)
        self._batch = batch if is_steady else replace(batch, change=None)
        self._notes: list[str] = []

    def write(self) -> WriteResult:
        batch, kind = self._batch, self._kind
        fit = self._fit()
        aligned = _align(self._session, batch, fit)
        is_prepared = kind.prepare()
        # Columns that were away for the last batch. In a stream, an optional field comes and goes.
        old = keys.without(fit.given, fit.added)
        returned = [] if batch.is_stream else [c for c in old if c.name.lower() not in self._last_names]
        if is_respelled := recognise(kind, aligned, keys.without(old, returned)):
            aligned = replace(aligned, rows=aligned.source, touched=None)
        filled = self._fill(aligned, fit.added, returned)
        is_reshaped = bool(filled or is_prepared or is_respelled or fit.added or fit.retyped)
        written = self._apply(aligned, kind.edit(aligned), is_reshaped)
        if not aligned.key:
            self._refuse_changed_values(batch.source_rows - written.inserted)
        return written

    def _fit(self) -> Fit:
        batch = self._batch
        columns = self._kind.take_over(self._held.columns)
        if own := [column.name for column in columns[len(self._held.columns) :]]:
            self._notes.append(f"columns added to the rows it held: {', '.join(own)}")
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

    def _fill(self, aligned: AlignedBatch, added: list[Column], returned: list[Column]) -> int:
        fresh = [*added, *returned]
        if not fresh or (self._batch.is_stream and not aligned.key):
            return 0
        if aligned.key and not set(aligned.key) & set(fresh):
            return fill_by_key(self._kind, aligned, fresh)
        paired = fill_by_values(self._kind, aligned, added, returned)
        if aligned.key:
            self._refuse_changed_values(paired)
        return paired

    def _apply(self, aligned: AlignedBatch, edit: Edit, is_reshaped: bool) -> WriteResult:
        session, table, columns = self._session, aligned.table, aligned.columns
        is_bulk = not aligned.touched and is_too_large(self._batch.source_rows, 0, aligned.held_rows)
        if is_bulk and self._batch.is_stream and not aligned.key:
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
        """Refuse an edit that both takes rows away and brings others: they may be the same rows twice."""
        batch = self._batch
        lost = batch.memory.get("rows", self._held.fingerprint.rows) - recognised
        gained = batch.source_rows - recognised
        if batch.edited and not batch.is_stream and lost > 0 and gained > 0:
            raise OndatraError(
                f"{batch.name}: since the edit, its query no longer gives {counted(lost, 'row')} that it "
                f"did, and gives {gained:,} that the table lacks. If they are the same rows with other "
                "values, the table would hold them twice.",
                "Add a directive @unique_key that names columns the table already has. If they really are "
                "other rows, run it once with WHERE false first. Nothing was written.",
            )


def _evolution(session: Session, batch: Batch) -> SchemaEvolution:
    return SchemaEvolution(session, batch.table, batch.name, batch.is_stream, batch.lineage.is_inferred)


def _last_names(batch: Batch, held: WriteResult) -> set[str]:
    """Return the columns of the last batch."""
    return set(batch.memory.get("columns", [column.name.lower() for column in held.columns]))


def _with_last_columns(batch: Batch, held: WriteResult) -> Batch:
    """Give an empty batch, which says nothing about columns, those of the last one."""
    names = _last_names(batch, held) | {name.lower() for name in batch.unique_key}
    columns: Sequence[Column] = [column for column in held.columns if column.name.lower() in names]
    source = f"(SELECT {keys.listed(columns)} FROM {batch.table} LIMIT 0)"
    return replace(batch, source=source, source_columns=columns)
