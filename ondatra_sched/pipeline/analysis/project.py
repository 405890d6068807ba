"""Analyses the queries of one project, in the light of its configuration and its warehouse."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from ondatra_sched import __version__
from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.analyser import Analyser
from ondatra_sched.pipeline.analysis.clock import read_clock
from ondatra_sched.pipeline.analysis.query_info import QueryInfo, QueryInfoCache
from ondatra_sched.pipeline.analysis.surroundings import Surroundings
from ondatra_sched.sources.files.listing import matches
from ondatra_sched.sources.files.patterns import is_glob
from ondatra_sched.sources.remote.mirroring import SCHEMES
from ondatra_sched.sources.source import Context
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.config import Config
from ondatra_sched.warehouse.definitions import Body, view_body
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.syntax import SqlSyntaxError

_CACHE_FORMAT = 2


class Analysed(Protocol):
    """A model, as far as this module needs one."""

    info: QueryInfo

    @property
    def kind(self) -> str: ...


class ProjectAnalyser:
    """Analyses queries, and keeps the results in the file `cache`."""

    def __init__(
        self, context: Context, catalog: Catalog, config: Config, models: Mapping[str, Analysed], cache: str
    ) -> None:
        self._session = session = context.session
        self._watch = context.watch
        self._table_reads = context.table_reads
        self._catalog = catalog
        self._config = config
        self._models = models
        self._times: dict[str, str] = {}
        masker = context.environment.masker
        names = {key for key in (*models, *catalog.entries) if not key.startswith(f"{ENGINE_SCHEMA}.")}
        self._views = {key: e.ddl for key, e in catalog.entries.items() if e.is_view and key not in models}
        rows = session.rows("FROM duckdb_variables()") if config.queries else ()
        variables = {name.lower(): masker.digest(value, kind) for name, value, kind in rows}
        paths = "SELECT current_setting('file_search_path'), current_setting('home_directory')"
        self._folders, self._home = session.rows(paths)[0] if config.settings else ("", "")
        connections = self._unhidden(set(context.settings.connections), names)
        schemes = () if config.has_remote_access else tuple(SCHEMES)
        self.analyser = Analyser(
            session,
            Surroundings(
                config.definitions,
                variables,
                self._foreign_view,
                self._resolve,
                catalog.temporary,
                connections,
                schemes,
                self._locate,
                masker.digest,
            ),
        )
        surroundings = digest(
            (_CACHE_FORMAT, __version__, catalog.engine, catalog.database, catalog.zone),
            (config.definitions, config.settings, variables, connections, schemes),
            (self._views, sorted(names), sorted(catalog.temporary)),
        )
        self.cache = QueryInfoCache(cache, surroundings)

    def analyse(self, sql: str, schema: str = "") -> QueryInfo:
        """Find what a query depends on. `schema` is that of the view which it defines, if any."""
        key = digest(sql, schema)
        if not (info := self.cache.get(key)):
            info = self.analyser.analyse(sql, schema)
            if not (self._folders and info.reads):  # where a file is found depends on which are there
                self.cache.put(key, info)
        return info

    def watch_config(self) -> list[tuple[str, QueryInfo]]:
        """Have the idle check follow the queries that `config/` ran. Return each, and where it stands.

        Call it once the models are read, since it also tells each copy of a table what its readers need.
        """
        self._table_reads += [read for model in self._models.values() for read in model.info.table_reads]
        found = []
        for query, where in self._config.queries.items():
            with suppress(SqlSyntaxError):  # such as the tail of CREATE TABLE ... WITH NO DATA
                found.append((where, info := self.analyse(query)))
                self.time_of(info)
                if info.always or info.tables or info.reads:
                    self._watch.expire()
        if self._config.may_write:
            self._watch.expire()
        return found

    def time_of(self, info: QueryInfo) -> dict[str, str]:
        """Return the date and the other times that a query uses. A tick has work when one changes."""
        date = ['"current_date"'] if info.daily else []
        for expression in {*date, *info.clocks} - self._times.keys():
            self._times[expression], until = read_clock(self._session, expression)
            self._watch.expire(until)
        parts = {"date": date, "clock": info.clocks}
        return {part: ", ".join(map(self._times.__getitem__, used)) for part, used in parts.items() if used}

    def create_definitions(self, info: QueryInfo) -> None:
        """Create the macros and views of `config/` that waited, if the query or a view in it needs them."""
        keys, seen, waiting = set[str](), set[str](), [info] if self._config.waiting else []
        while waiting:
            keys.update((info := waiting.pop()).definitions)
            tables = {key for key in map(self._resolve, info.tables) if key and key in self._models} - seen
            seen |= tables
            waiting += [self._models[key].info for key in tables if self._models[key].kind == "view"]
        self._config.create(self._session, keys)

    def _resolve(self, path: list[str]) -> str | None:
        return self._catalog.resolve(path, self._models)

    def _foreign_view(self, path: list[str]) -> Body | None:
        key = self._resolve(path) if self._views else None
        return view_body(self._views[key]) if key in self._views else None

    def _unhidden(self, connections: set[str], tables: set[str]) -> list[str]:
        """Return the names of the connections that are not also those of a schema or a database."""
        if not connections:
            return []
        databases = self._session.rows("SELECT lower(database_name) FROM duckdb_databases()")
        taken = {"main", *(key.partition(".")[0] for key in tables), *(name for (name,) in databases)}
        return sorted({name.lower() for name in connections} - taken)

    def _locate(self, path: str) -> list[str]:
        if path.startswith("~"):
            return [self._home + path[1:] if self._home else path]
        if not self._folders or os.path.isabs(path) or path.startswith("file:"):
            return [path]
        # DuckDB takes a plain name where it stands if it can, but looks for a glob in the folders alone.
        if not is_glob(path) and matches(path, "", self._watch):
            return [path]
        tried = [os.path.join(folder, path) for folder in self._folders.split(",")]
        return [other for other in tried if matches(other, "", self._watch)] or tried[:1]
