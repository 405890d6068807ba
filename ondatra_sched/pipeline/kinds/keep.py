"""Brings new rows into an append, merge or scd2 table."""

from collections.abc import Sequence
from dataclasses import replace

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.kinds import keys, scd2
from ondatra_sched.pipeline.kinds.append import append
from ondatra_sched.pipeline.kinds.arrival import Arrival, Edit
from ondatra_sched.pipeline.kinds.fill import fill_by_key, fill_by_values
from ondatra_sched.pipeline.kinds.incoming import Incoming
from ondatra_sched.pipeline.kinds.merge import merge
from ondatra_sched.pipeline.kinds.widening import Fit, Widener, storable
from ondatra_sched.pipeline.written import Written
from ondatra_sched.runs.console import counted
from ondatra_sched.warehouse.changes import is_too_large, net
from ondatra_sched.warehouse.fingerprint import fingerprint
from ondatra_sched.warehouse.quoting import identifier
from ondatra_sched.warehouse.session import Column, Session

_EDITS = {"append": append, "merge": merge, "scd2": scd2.add_versions}


def keep_history(session: Session, incoming: Incoming) -> Written:
    """Inside a transaction, which a refusal must roll back."""
    if incoming.volatile and not (incoming.unique_key or incoming.fetched):
        raise OndatraError(
            f"{incoming.name}: its query gives other values each time (now(), random() or the like), "
            "so append would add every row again on every run.",
            "Add a directive @unique_key: COLUMN.",
        )
    if incoming.held_kind not in _EDITS:
        incoming.memory.clear()
    if incoming.held and incoming.fetched and not incoming.source_rows:
        incoming = _with_last_columns(incoming, incoming.held)
    if incoming.kind == "scd2":
        scd2.refuse_reserved_names(incoming, incoming.source_columns)
    written = (
        _Update(session, incoming, incoming.held).write() if incoming.held else _create(session, incoming)
    )
    incoming.memory.update(
        columns=[column.name.lower() for column in incoming.source_columns],
        rows=incoming.source_rows,
        at=scd2.this_moment(incoming).isoformat(),
        versioned=incoming.kind == "scd2" or incoming.memory.get("versioned", False),
    )
    return written


def _create(session: Session, incoming: Incoming) -> Written:
    given = [storable(column) for column in incoming.source_columns]
    columns = given + (scd2.VALIDITY if incoming.kind == "scd2" else [])
    declared = ", ".join(f"{identifier(name)} {kind}" for name, kind in columns)
    session.run(f"CREATE TABLE {incoming.table} ({declared})")
    arrival = _arrive(session, incoming, Fit(columns, given))
    count = session.value(
        f"INSERT INTO {incoming.table} {arrival.padded(arrival.rows, **scd2.opened(incoming))}"
    )
    return Written(columns, fingerprint(session, incoming.table, columns), count, 0)


def _arrive(session: Session, incoming: Incoming, fit: Fit) -> Arrival:
    """Refuses rows whose keys are NULL or repeated."""

    def converted(relation: str) -> str:
        return _widener(session, incoming).converted(relation, incoming.source_columns, fit)

    key = keys.columns_named(incoming.unique_key, fit.given, f"{incoming.name}: @unique_key")
    source, change = converted(incoming.source), incoming.change
    arrival = Arrival(
        session,
        incoming,
        fit.columns,
        fit.given,
        key,
        held_rows=incoming.held.fingerprint.rows if incoming.held else 0,
        source=source,
        rows=converted(f"({change.rows(1)})") if change and incoming.held else source,
        touched=converted(f"({change.rows()})") if change and incoming.held else None,
    )
    if key:
        keys.refuse_bad_keys(arrival)
    if key and incoming.fetched:
        source = keys.last_of_each_key(session, source, key)
        return replace(arrival, source=source, rows=source)
    return arrival


class _Update:
    def __init__(self, session: Session, incoming: Incoming, held: Written) -> None:
        self._session = session
        self._held = held
        self._last_names = _last_names(incoming, held)
        self._is_adopted = incoming.kind == "scd2" and incoming.held_kind != "scd2"
        self._is_rekeyed = (incoming.kind, list(incoming.unique_key)) != (
            incoming.held_kind,
            list(incoming.held_key or ()),
        )
        same_names = self._last_names == {column.name.lower() for column in incoming.source_columns}
        is_steady = same_names and not (self._is_rekeyed or incoming.edited)
        self._incoming = incoming if is_steady else replace(incoming, change=None)
        self._notes: list[str] = []

    def write(self) -> Written:
        session, incoming = self._session, self._incoming
        fit = self._fit()
        arrival = _arrive(session, incoming, fit)
        if self._is_adopted:
            scd2.open_adopted_rows(session, incoming)
        filled = self._fill(arrival, fit)
        if incoming.kind == "scd2" and not arrival.touched:
            keys.refuse_held_repeats(arrival, scd2.current_rows(incoming.table))
        elif incoming.kind == "merge" and self._is_rekeyed:
            keys.refuse_held_repeats(arrival, incoming.table)
        is_reshaped = bool(filled or self._is_adopted or fit.added or fit.retyped)
        written = self._apply(arrival, _EDITS[incoming.kind](arrival), is_reshaped)
        if not arrival.key:
            self._refuse_changed_values(incoming.source_rows - written.inserted)
        return written

    def _fit(self) -> Fit:
        incoming, columns = self._incoming, self._held.columns
        if self._is_adopted:
            columns = scd2.adopt(self._session, incoming, columns)
            self._notes.append("columns valid_from, valid_to and is_current added to the rows it held")
        elif incoming.kind == "scd2":
            scd2.refuse_lost_validity(incoming, columns)
        rows = f"({incoming.change.rows()})" if incoming.change else incoming.source
        fit = _widener(self._session, incoming).fit(columns, rows, incoming.source_columns)
        gone = self._last_names - {column.name.lower() for column in fit.given}
        self._notes += [f"column {name} added, as {kind}" for name, kind in fit.added]
        self._notes += [f"column {name} widened from {was} to {kind}" for was, (name, kind) in fit.retyped]
        self._notes += [
            f"column {name} is no longer in its source: it is kept, and NULL in new rows"
            for name, _ in columns
            if name.lower() in gone
        ]
        return fit

    def _fill(self, arrival: Arrival, fit: Fit) -> int:
        incoming = self._incoming
        returned = [c for c in fit.given if c.name.lower() not in self._last_names and c not in fit.added]
        if incoming.fetched:
            returned = []  # an optional field comes and goes from one fetch to the next
        fresh = [*fit.added, *returned]
        if not fresh or (incoming.fetched and not arrival.key):
            return 0
        if arrival.key and not set(arrival.key) & set(fresh):
            return 0 if incoming.kind == "merge" else fill_by_key(arrival, fresh)
        paired = fill_by_values(arrival, fit.added, returned)
        if arrival.key:
            self._refuse_changed_values(paired)
        return paired

    def _apply(self, arrival: Arrival, edit: Edit, is_reshaped: bool) -> Written:
        session, table, columns = self._session, arrival.table, arrival.columns
        is_bulk = not arrival.touched and is_too_large(self._incoming.source_rows, 0, arrival.held_rows)
        if is_bulk and self._incoming.fetched and not arrival.key:
            # A change this large is of no use to dependants, and a copy of it would sit in memory.
            count = session.value(f"INSERT INTO {table} {edit.added[0]}")
            return Written(columns, fingerprint(session, table, columns), count, 0, None, self._notes)
        change = net(session, columns, edit.added, [f"FROM {edit.replaced}"] if edit.replaced else [])
        if change.deleted:
            session.run(f"DELETE FROM {table} AS a USING {edit.replaced} AS b WHERE {edit.where}")
        if change.inserted:
            session.run(f"INSERT INTO {table} {change.rows(1)}")
        if is_reshaped:
            total, known = fingerprint(session, table, columns), None
        else:
            total, known = self._held.fingerprint.plus(change.fingerprint), change
        return Written(columns, total, change.inserted, change.deleted, known, self._notes)

    def _refuse_changed_values(self, recognised: int) -> None:
        """Without a key, an edit that both takes rows away and brings others may be the same rows twice."""
        incoming = self._incoming
        lost = incoming.memory.get("rows", self._held.fingerprint.rows) - recognised
        gained = incoming.source_rows - recognised
        if incoming.edited and not incoming.fetched and lost > 0 and gained > 0:
            raise OndatraError(
                f"{incoming.name}: since the edit, its query no longer gives {counted(lost, 'row')} that it "
                f"did, and gives {gained:,} that the table lacks. If they are the same rows with other "
                "values, the table would hold them twice.",
                "Add a directive @unique_key that names columns the table already has. If they really are "
                "other rows, run it once with WHERE false first. Nothing was written.",
            )


def _widener(session: Session, incoming: Incoming) -> Widener:
    return Widener(session, incoming.table, incoming.name, untyped=incoming.fetched)


def _last_names(incoming: Incoming, held: Written) -> set[str]:
    """The source's columns at the last call."""
    return set(incoming.memory.get("columns", [column.name.lower() for column in held.columns]))


def _with_last_columns(incoming: Incoming, held: Written) -> Incoming:
    """An empty fetch says nothing about columns."""
    names = _last_names(incoming, held) | {name.lower() for name in incoming.unique_key}
    columns: Sequence[Column] = [column for column in held.columns if column.name.lower() in names]
    source = f"(SELECT {keys.listed(columns)} FROM {incoming.table} LIMIT 0)"
    return replace(incoming, source=source, source_columns=columns)
