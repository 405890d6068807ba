"""What a session can see: tables, views, and how a name is looked up."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.session import Session


class Entry(NamedTuple):
    table: str  # quoted, and with its database, or a temporary table could stand in for it
    is_view: bool
    ddl: str


class Catalog:
    """Keys are `schema.name` in lower case."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.database, schemas, self.zone, self.engine = session.rows(
            "SELECT lower(current_database()), current_schemas(false), current_setting('TimeZone'), version()"
        )[0]
        self._search_path = [*(schema.lower() for schema in schemas), "main"]
        self.entries: dict[str, Entry] = {}
        self.temporary: set[str] = set()
        self._schemas = {"main"}
        for database, schema, name, is_view, ddl in session.rows(
            "SELECT database_name, schema_name, table_name, false, sql FROM duckdb_tables() "
            "WHERE database_name IN (current_database(), 'temp') UNION ALL "
            "SELECT database_name, schema_name, view_name, true, sql FROM duckdb_views() "
            "WHERE database_name = current_database() AND NOT internal"
        ):
            if database == "temp":
                self.temporary.add(name.lower())
            else:
                self.entries[f"{schema}.{name}".lower()] = Entry(
                    identifier(self.database, schema, name), is_view, ddl
                )
                self._schemas.add(schema.lower())

    def resolve(self, path: Sequence[str], models: Container[str] = ()) -> str | None:
        """The key of the warehouse's table or view, or of the model, that a name in a query stands for."""
        *qualifiers, name = (part.lower() for part in path)
        if name in self.temporary and qualifiers in ([], ["main"]):
            return None
        if qualifiers[:1] == [self.database]:
            qualifiers = qualifiers[1:]
        keys = [".".join([*qualifiers, name])] if qualifiers else [f"{s}.{name}" for s in self._search_path]
        return next((key for key in keys if key in self.entries or key in models), None)

    def make_schema(self, schema: str) -> None:
        """Outside any transaction."""
        if schema.lower() not in self._schemas:
            self._session.run(f"CREATE SCHEMA IF NOT EXISTS {identifier(schema)}")
            self._schemas.add(schema.lower())

    def drop(self, key: str) -> None:
        """The caller forgets the entry once its transaction has committed."""
        if entry := self.entries.get(key):
            self._session.run(f"DROP {'VIEW' if entry.is_view else 'TABLE'} IF EXISTS {entry.table}")
