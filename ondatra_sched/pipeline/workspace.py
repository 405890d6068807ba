"""A project, opened: its warehouse, configuration and models, for the length of one command."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager

from ondatra_sched import __version__
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.analysis.analyser import Analyser, Surroundings
from ondatra_sched.pipeline.analysis.functions import reader_for
from ondatra_sched.pipeline.analysis.query_info import QueryInfo, QueryInfoCache
from ondatra_sched.pipeline.models.graph import Graph
from ondatra_sched.pipeline.models.model import find_models, read_model
from ondatra_sched.pipeline.state.change_log import ChangeLog
from ondatra_sched.pipeline.state.drift import adopt, audit
from ondatra_sched.pipeline.state.store import State, Store
from ondatra_sched.project.discovery import find_files
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.snapshot import Watch, warehouse_left_as
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.config import apply_config, view_query
from ondatra_sched.warehouse.opening import Warehouse, open_warehouse
from ondatra_sched.warehouse.session import ENGINE_FILE

# DuckDB takes expressions 1,000 deep, and each level is several of ours.
_RECURSION_LIMIT = 12_000


class Workspace:
    def __init__(
        self,
        layout: Layout,
        database: str,
        session: Warehouse,
        environment: Environment,
        watch: Watch,
        write: bool,
    ) -> None:
        self.layout = layout
        self.session = session
        self.environment = environment
        self.watch = watch
        self.write = write
        self.started = time.time()
        paths = find_files(layout, "config", (".sql",), watch.listing)
        for path in paths:
            watch.stamp(path)
        self.config = apply_config(session, layout, environment, paths)
        watch.variables(environment.used)
        self.catalog = Catalog(session)
        self.store = Store(session, write=write)
        self.change_log = ChangeLog(session, self.catalog, self.store)
        self.is_suspect = self.config.may_write or session.found_as != warehouse_left_as(layout, database)
        self._today = ""
        self.graph = self._read_models()

    def audit(self) -> None:
        if self.is_suspect:
            audit(self.session, self.catalog, self.store)
            self.is_suspect = False

    def state_of(self, key: str) -> State:
        """Of any table that a query reads."""
        if key not in self.store.states and key in self.catalog.entries and key not in self.graph.models:
            return adopt(self.session, self.catalog, self.store, key)
        return self.store.get(key)

    def today(self) -> str:
        """The date in the session's zone. Whatever asks for it has work again at midnight."""
        if not self._today:
            self._today, midnight = self.session.rows(
                "SELECT current_date::VARCHAR, epoch((current_date + 1)::TIMESTAMP::TIMESTAMPTZ)"
            )[0]
            self.watch.expire(midnight)
        return self._today

    def prepare_macros(self, info: QueryInfo) -> None:
        self.config.create_waiting(self.session, {label.removeprefix("macro ") for label in info.uses})

    def _read_models(self) -> Graph:
        models = find_models(self.layout, self.watch)
        catalog, config = self.catalog, self.config
        views = {
            key: entry.ddl for key, entry in catalog.entries.items() if entry.is_view and key not in models
        }
        variables = {
            name.lower(): digest(value, kind)
            for name, value, kind in (
                self.session.rows("FROM duckdb_variables()") if config.variable_queries else ()
            )
        }

        def foreign_view(path: list[str]) -> str | None:
            key = catalog.resolve(path, models) if views else None
            return view_query(views[key]) if key in views else None

        surroundings = Surroundings(
            config.definitions, variables, foreign_view, lambda path: bool(catalog.resolve(path, models))
        )
        analyser = Analyser(self.session, surroundings)
        like_files = sorted(key for key in {*models, *catalog.entries} if reader_for(key))
        context = digest(
            __version__, catalog.engine, config.definitions, config.settings, variables, views, like_files
        )
        cache = QueryInfoCache(self.layout.state_file("queries"), context)
        if self.is_suspect:
            cache.clear()  # another client may have stored a macro in the warehouse

        def analyse(sql: str) -> QueryInfo:
            key = digest(sql)
            if not (info := cache.get(key)):
                cache.put(key, info := analyser.analyse(sql))
            return info

        for model in models.values():
            read_model(model, analyse, catalog.database)
        for info in map(analyse, config.variable_queries):
            if info.daily:
                self.today()
            if info.always or info.tables or info.reads:
                self.watch.expire()
        if config.may_write:
            self.watch.expire()
        if self.write:
            self.layout.make_state_dir()
            cache.save()
        return Graph(models, catalog)


@contextmanager
def open_workspace(
    layout: Layout, database: str, watch: Watch, *, write: bool, note: Callable[[str], None]
) -> Iterator[Workspace]:
    """Errors that leave it have no secrets in them."""
    watch.stamp(layout.env_file)
    watch.stamp(ENGINE_FILE)
    environment = Environment(layout)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    try:
        with chdir(layout.root), _session(database, write, note) as session:
            yield Workspace(layout, database, session, environment, watch, write)
    except OndatraError as error:
        raise OndatraError(
            environment.redact(error.message), environment.redact(error.hint), error.exit_code
        ) from None


@contextmanager
def _session(database: str, write: bool, note: Callable[[str], None]) -> Iterator[Warehouse]:
    if write or os.path.exists(database):
        with open_warehouse(database, write=write, note=note) as session:
            yield session
    else:
        with Warehouse() as empty:
            yield empty
