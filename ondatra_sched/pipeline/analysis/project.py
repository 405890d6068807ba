"""Analyses the queries of one project, in the light of its configuration and its warehouse."""

import os
from collections.abc import Collection
from contextlib import suppress

from ondatra_sched import __version__
from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.analyser import Analyser
from ondatra_sched.pipeline.analysis.query_info import QueryInfo, QueryInfoCache
from ondatra_sched.pipeline.analysis.surroundings import Surroundings
from ondatra_sched.project.masking import Masker
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.files.listing import matches
from ondatra_sched.sources.files.patterns import is_glob
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.config import Config
from ondatra_sched.warehouse.definitions import Body, view_body
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.syntax import SqlSyntaxError

_CACHE_FORMAT = 2


class ProjectAnalyser:
    """`models` are the models' keys, and `schemes` those of the URLs that we read ourselves."""

    def __init__(
        self,
        session: Session,
        catalog: Catalog,
        config: Config,
        watch: Watch,
        models: Collection[str],
        cache_path: str,
        masker: Masker,
        connections: Collection[str] = (),
        schemes: tuple[str, ...] = (),
    ) -> None:
        self._config = config
        self._watch = watch
        names = {key for key in (*models, *catalog.entries) if not key.startswith(f"{ENGINE_SCHEMA}.")}
        views = {key: e.ddl for key, e in catalog.entries.items() if e.is_view and key in names - {*models}}
        rows = session.rows("FROM duckdb_variables()") if config.variable_queries else ()
        variables = {name.lower(): masker.digest(value, kind) for name, value, kind in rows}
        self._folders, self._home = (
            session.rows("SELECT current_setting('file_search_path'), current_setting('home_directory')")[0]
            if config.settings
            else ("", "")
        )
        connections = sorted({name.lower() for name in connections})
        if connections:
            taken = {key.partition(".")[0] for key in names} | {"main"}
            taken |= {row[0].lower() for row in session.rows("SELECT database_name FROM duckdb_databases()")}
            connections = [name for name in connections if name not in taken]
        schemes = () if config.has_remote_access else schemes

        def foreign_view(path: list[str]) -> Body | None:
            key = catalog.resolve(path, models) if views else None
            return view_body(views[key]) if key in views else None

        self.analyser = Analyser(
            session,
            Surroundings(
                config.definitions,
                variables,
                foreign_view,
                lambda path: bool(catalog.resolve(path, models)),
                lambda path: catalog.resolve(path, models),
                catalog.temporary,
                connections,
                schemes,
                self._locate,
                masker.digest,
            ),
        )
        context = digest(
            (_CACHE_FORMAT, __version__, catalog.engine, catalog.database, catalog.zone),
            (config.definitions, config.settings, variables, connections, schemes),
            (views, sorted(names), sorted(catalog.temporary)),
        )
        self.cache = QueryInfoCache(cache_path, context)

    def analyse(self, sql: str, schema: str = "") -> QueryInfo:
        """`schema` is that of the view which the query defines, if it defines one."""
        key = digest(sql, schema)
        if not (info := self.cache.get(key)):
            info = self.analyser.analyse(sql, schema)
            if not (self._folders and info.reads):  # where a file is found depends on which are there
                self.cache.put(key, info)
        return info

    def config_queries(self) -> list[tuple[str, QueryInfo]]:
        """Returns where each query that `config/` ran stands, and what it read."""
        found = []
        for query, where in self._config.variable_queries.items():
            with suppress(SqlSyntaxError):  # such as the tail of CREATE TABLE ... WITH NO DATA
                found.append((where, self.analyse(query)))
        return found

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
