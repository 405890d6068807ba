"""Deals with the statements of `config/` that write, where the warehouse is only read."""

from collections.abc import Callable, Sequence

from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.pipeline.state.drift import follow
from ondatra_sched.pipeline.state.store import FOREIGN, UNBUILT, Store
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.aside import LIVE
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.config import Statement
from ondatra_sched.warehouse.session import QueryError, Session
from ondatra_sched.warehouse.syntax import code_tokens, unquoted


def is_seeded(info: QueryInfo, statements: Sequence[Statement]) -> bool:
    """Tell whether a query reads a table that one of the statements may make or change."""
    return any(path[-1].lower() in _names(statement) for statement in statements for path in info.tables)


def write_aside(
    session: Session,
    catalog: Catalog,
    store: Store,
    statements: Sequence[Statement],
    note: Callable[[str], None],
) -> None:
    """Run them in a session that has stepped aside. Only a table that one of them changes is copied."""
    built = {
        key.partition(".")[2] for key, state in store.states.items() if state.kind not in (UNBUILT, FOREIGN)
    }
    for statement in statements:
        try:
            try:
                statement.run(session)
            except QueryError:
                with session.transaction():
                    _copy_tables(session, catalog, store, _names(statement))
                    statement.run(session)
        except QueryError as error:
            # It may be right, but write a model's table or an attached database.
            if built.isdisjoint(_names(statement)) and "read-only mode" not in error.message:
                raise
            note(f"a plan leaves out {error.message.splitlines()[0]}")
        catalog.read()
    for key, entry in catalog.entries.items():
        if store.get(key).kind == FOREIGN and not (entry.is_stand_in or entry.is_view):
            follow(session, catalog, store, key)


def _copy_tables(session: Session, catalog: Catalog, store: Store, names: set[str]) -> None:
    """Copy those that no model maintains, with their keys."""
    for key, entry in catalog.entries.items():
        if entry.is_stand_in and entry.name[1].lower() in names and store.get(key).kind in (UNBUILT, FOREIGN):
            catalog.drop(key)
            session.run(entry.ddl)
            session.run(f"INSERT INTO {entry.table} FROM {identifier(LIVE, *entry.name)}")


def _names(statement: Statement) -> set[str]:
    return {unquoted(token.text).lower() for token in code_tokens(statement.sql)}
