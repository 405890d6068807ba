"""A project, opened: its warehouse, configuration and models, for the length of one command."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.analysis.project import ProjectAnalyser
from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.pipeline.models.directives import KINDS
from ondatra_sched.pipeline.models.graph import Graph
from ondatra_sched.pipeline.models.model import find_models, read_model
from ondatra_sched.pipeline.seeding import write_aside
from ondatra_sched.pipeline.state.change_log import ChangeLog
from ondatra_sched.pipeline.state.drift import audit, follow
from ondatra_sched.pipeline.state.store import Access, MustWrite, State, Store
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.stamps import warehouse_stamps
from ondatra_sched.project.working_directory import working_directory
from ondatra_sched.runs.report import Observer
from ondatra_sched.runs.snapshot import Watch, warehouse_left_as
from ondatra_sched.sources.source import Context, Fetch
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.config import apply_config
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA, Warehouse, open_warehouse
from ondatra_sched.warehouse.session import ENGINE_FILE, Session

# DuckDB takes expressions 1,000 deep, and each level is several of ours.
_RECURSION_LIMIT = 12_000


class Visit:
    """What lasts for a whole command, during which the warehouse may be opened several times."""

    def __init__(self, layout: Layout, database: str, observer: Observer) -> None:
        self.layout = layout
        self.database = database
        self.plan_file = layout.plan_file
        self.observer = observer
        self.started = time.time()
        self.watch = Watch(layout, database)
        for path in (layout.settings_file, layout.env_file, ENGINE_FILE):
            self.watch.stamp(path)
        self.settings = load_settings(layout, PIPELINE)
        self.environment = Environment(layout)
        self.fetches: dict[str, Fetch] = {}
        self.left_as = warehouse_left_as(layout, database)  # its stamps when its states were last right

    def read_code_from(self, folder: str) -> None:
        self.layout = self.settings.layout = self.layout.with_code(folder)

    def close(self) -> None:
        for fetch in self.fetches.values():
            fetch.close()


class Workspace:
    def __init__(self, visit: Visit, session: Warehouse, access: Access) -> None:
        self.layout = layout = visit.layout
        self.settings = visit.settings
        self.environment = environment = visit.environment
        self.watch = watch = visit.watch
        self.observer = visit.observer
        self.started = visit.started
        self.session: Session = session
        self.access = access
        self.is_dry = access is Access.DRY
        self.context = Context(
            session,
            self.settings,
            environment,
            watch,
            self.observer,
            self.started,
            self.is_dry,
            visit.fetches,
            is_aside=access is Access.ASIDE,
        )
        self.is_worker = False  # other models may be updated meanwhile
        self.is_full = False  # all that can be rebuilt is to be
        self.reset: set[str] = set()  # the keys of the models that start afresh
        self.adopted: set[str] = set()  # and of those that take over tables which they did not build
        self.written: set[str] = set()  # the keys of the targets that have been
        self.foreseen: set[str] = set()  # the keys of the tables that a dry run would have written
        self.unbound: set[str] = set()  # and of those whose columns it, or a plan, does not know
        self.config = apply_config(session, layout, environment, for_models=True)
        self.catalog = Catalog(session)
        self.store = Store(session, access, self.catalog.zone, environment)
        self.change_log = ChangeLog(session, self.catalog, self.store)
        if access is Access.ASIDE:
            self.catalog.step_aside(visit.plan_file)
            write_aside(session, self.catalog, self.store, self.config.skipped, self.observer.note)
        has_written = self.config.may_write and access is not Access.READ
        self.is_suspect = has_written or session.found_as != visit.left_as
        self.graph = self._read_models()

    def through(self, session: Session) -> "Workspace":
        """Return the workspace for a worker. It shares all that is known, and has its own transactions."""
        other = copy(self)
        other.is_worker = True
        other.catalog, other.store = copy(self.catalog), copy(self.store)
        other.change_log = copy(self.change_log)
        other.session = other.catalog.session = other.store.session = other.change_log.session = session
        return other

    def audit(self) -> None:
        """Bring the states in line with whatever other clients have done."""
        if self.is_suspect:
            audit(self.session, self.catalog, self.store)
            self.is_suspect = False

    def follow(self, key: str) -> State:
        """Return the state of a table that a query reads. Another client's table gets one now."""
        if key not in self.store.states and key in self.catalog.entries and key not in self.graph.models:
            return follow(self.session, self.catalog, self.store, key)
        return self.store.get(key)

    def step_aside_if_dry(self) -> None:
        """Let a dry run make tables, in memory."""
        if self.is_dry and not self.catalog.is_aside:
            self.catalog.step_aside(":memory:")

    def prepare_macros(self, info: QueryInfo) -> None:
        self.analyser.create_definitions(info)

    def _read_models(self) -> Graph:
        models, cache = find_models(self.layout), self.layout.state_file("queries")
        self.analyser = analyser = ProjectAnalyser(self.context, self.catalog, self.config, models, cache)
        if self.is_suspect:
            analyser.cache.clear()  # another client may have stored a macro in the warehouse
        for model in models.values():
            model.digest = self.environment.masker.digest
            read_model(model, analyser.analyse, self.catalog.database, self.layout.code)
        built = {key for key in self.catalog.entries if self.store.get(key).kind in KINDS}
        retired = {key for key in built - models.keys() if not key.startswith(f"{ENGINE_SCHEMA}.")}
        graph = Graph(models, self.catalog, retired)
        graph.refuse_early(analyser.watch_config())
        if not self.is_dry:
            self.layout.make_state_dir()
            analyser.cache.save()
        return graph


@contextmanager
def open_workspace(visit: Visit, access: Access) -> Iterator[Workspace]:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    environment, workspace = visit.environment, None
    try:
        with working_directory(visit.layout.root), _session(visit, access) as session:
            try:
                workspace = Workspace(visit, session, access)
            except OndatraError:
                if access is Access.READ:
                    raise MustWrite from None  # config/ may need to
                raise
            yield workspace
    finally:
        visit.watch.variables(environment.used)
        if workspace and not workspace.is_suspect:
            visit.left_as = warehouse_stamps(visit.database) if access is Access.WRITE else session.found_as


@contextmanager
def _session(visit: Visit, access: Access) -> Iterator[Warehouse]:
    write, zone = access is Access.WRITE, visit.settings.timezone
    if write or os.path.exists(visit.database):
        with open_warehouse(visit.database, write=write, note=visit.observer.note, zone=zone) as session:
            yield session
    else:
        with Warehouse() as empty:
            yield empty
