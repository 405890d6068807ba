"""What a session can see: tables, views, and how a name is looked up."""

from collections.abc import Container, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.aside import LIVE, step_aside
from ondatra_sched.warehouse.session import Session


class Entry(NamedTuple):
    table: str  # quoted, and with its database, or a temporary table could stand in for it
    is_view: bool
    ddl: str
    name: tuple[str, str] = ("", "")  # its schema and its name, as they are spelled
    is_stand_in: bool = False  # a view of the live table, in a session that has stepped aside

    @property
    def keyword(self) -> str:
        return "VIEW" if self.is_view or self.is_stand_in else "TABLE"


class Catalog:
    """Keys are `schema.name` in lower case."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.database, schemas, self.zone, self.engine = session.rows(
            "SELECT lower(current_database()), current_schemas(false), current_setting('TimeZone'), version()"
        )[0]
        self._search_path = [*(schema.lower() for schema in schemas), "main"]
        self.entries: dict[str, Entry] = {}
        self.temporary: set[str] = set()
        self.is_aside = False
        self.read()

    def read(self) -> None:
        """Read the entries, or read them again after changes that the caller has not noted."""
        before = dict(self.entries)
        self.entries.clear()
        self._schemas = {"main"}
        for database, schema, name, is_view, ddl in self.session.rows(
            "SELECT database_name, schema_name, table_name, false, sql FROM duckdb_tables() "
            "WHERE database_name IN (current_database(), 'temp') UNION ALL "
            "SELECT database_name, schema_name, view_name, true, sql FROM duckdb_views() "
            "WHERE database_name = current_database() AND NOT internal"
        ):
            if database == "temp":
                self.temporary.add(name.lower())
                continue
            key, entry = (
                f"{schema}.{name}".lower(),
                Entry(self.table(schema, name), is_view, ddl, (schema, name)),
            )
            if self.is_aside and is_view and LIVE in ddl:
                entry = entry._replace(is_view=False, is_stand_in=True, ddl=before.get(key, entry).ddl)
            self.entries[key] = entry
            self._schemas.add(schema.lower())

    def table(self, schema: str, name: str) -> str:
        return identifier(self.database, schema, name)

    def free_name(self, schema: str, name: str) -> str:
        names = (f"{name}_{number}" if number > 1 else name for number in count(1))
        return next(free for free in names if f"{schema}.{free}".lower() not in self.entries)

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
            self.session.run(f"CREATE SCHEMA IF NOT EXISTS {identifier(schema)}")
            self._schemas.add(schema.lower())

    def drop(self, key: str) -> None:
        """The caller forgets the entry once its transaction has committed."""
        if entry := self.entries.get(key):
            self.session.run(f"DROP {entry.keyword} IF EXISTS {entry.table}")

    def move(self, key: str, schema: str, name: str) -> None:
        """Rename a table, or drop a view. The caller reads the entries again, once it has committed."""
        entry, new = self.entries[key], self.table(schema, name)
        if entry.is_stand_in:
            self.session.run(f"CREATE VIEW {new} AS FROM {identifier(LIVE, *entry.name)}")
        elif not entry.is_view and schema.lower() == entry.name[0].lower():
            return self.session.run(f"ALTER TABLE {entry.table} RENAME TO {identifier(name)}")
        elif not entry.is_view:
            self.session.run(f"CREATE TABLE {new} AS FROM {entry.table}")  # DuckDB cannot change its schema
        return self.drop(key)

    def comments(self) -> dict[str, dict[str, str]]:
        """Return the comments on the columns of each table and view. Its own is under an empty name."""
        found: dict[str, dict[str, str]] = {}
        for schema, name, column, comment in self.session.rows(
            " UNION ALL ".join(
                f"SELECT schema_name, {names}, comment FROM duckdb_{things}() "
                "WHERE database_name = current_database() AND comment <> ''"
                for things, names in (
                    ("tables", "table_name, ''"),
                    ("views", "view_name, ''"),
                    ("columns", "table_name, column_name"),
                )
            )
        ):
            found.setdefault(f"{schema}.{name}".lower(), {})[column.lower()] = comment
        return found

    def comment(
        self, table: str, is_view: bool, comments: Mapping[str, str], columns: Sequence[Sequence[str]]
    ) -> None:
        """Set the comments of a table, and of those columns that it has. An empty one is removed."""
        places = {name.lower(): f"COLUMN {table}.{identifier(name)}" for name, _ in columns}
        places[""] = f"{'VIEW' if is_view else 'TABLE'} {table}"
        for name, text in comments.items() if not self.is_aside else ():
            if name in places:
                self.session.run(f"COMMENT ON {places[name]} IS {literal(text) if text else 'NULL'}")

    def step_aside(self, path: str) -> None:
        """From now on, write to the database at `path`, where the live tables show through."""
        step_aside(self.session, path)
        self.is_aside = True
        self.read()

    def take_over(self, key: str, *, with_rows: bool) -> None:
        """Remove the stand-in for a table that is about to be written aside, and for those kept beside it."""
        for other, entry in list(self.entries.items()):
            if entry.is_stand_in and (other == key or (other.startswith(f"{key} ") and key[0] == "_")):
                draft = self.table(entry.name[0], "_ondatra_draft")
                if with_rows:
                    self.session.run(f"CREATE TABLE {draft} AS FROM {entry.table}")
                self.drop(other)
                del self.entries[other]
                if with_rows:
                    self.session.run(f"ALTER TABLE {draft} RENAME TO {identifier(entry.name[1])}")
                    self.entries[other] = entry._replace(is_stand_in=False)
