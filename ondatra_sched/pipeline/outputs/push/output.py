"""`@push`: decides when a table of a connection is written, and whether this warehouse may write it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.pipeline.outputs.output import ServerOutput
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Connection
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.syntax import unquoted

if TYPE_CHECKING:
    from ondatra_sched.pipeline.outputs.push.table import ModelTable
    from ondatra_sched.pipeline.outputs.push.target import Record, Target

# By the kind of connection, which is also the name of the module.
_TARGETS = {"postgres": "PostgresTarget", "mysql": "MySQLTarget", "sqlite": "SQLiteTarget"}
_PART = r'"(?:[^"\0]|"")+"|[^\s.,"\0]+'
_OWNER_FILE = "push-id"


class Push(ServerOutput):
    """Its receipt has the model's version, and a digest of where and how it was pushed."""

    directive = "push"

    def is_current(self, state: State, receipt: Any) -> bool:
        return bool(receipt == self._receipt(state)) and not self._is_forced

    def holds(self, state: State, receipt: Any) -> bool:
        with self._opened(write=False) as target:
            held, last = target.held(), target.record()
            if not (
                held
                and held.is_marked
                and last
                and (last.owner, last.version) == (self._owner, state.content)
            ):
                return False
            return target.is_empty() == (last.rows == 0)

    def send(self, state: State) -> Any:
        from ondatra_sched.pipeline.outputs.push.table import push_table

        model = self._model_table(state)
        with self._opened(write=True) as target:
            last = target.record()
            if self.model.key not in self.workspace.adopted:
                self._require_ours(target, last)
            widened = push_table(target, model, last, distrust=self._is_forced)
        for name, kind in widened:
            self.workspace.observer.note(
                f"{self.name}: its column {name} is now {target.declared_type(kind)}"
            )
        return self._receipt(state)

    def catches_up_from(self, receipt: Any) -> str:
        return receipt[0] if receipt and self.model.kind != "view" else ""

    def difference(self, state: State) -> Change | str:
        from ondatra_sched.pipeline.outputs.push.table import difference_from

        with self._opened(write=False) as target:
            held = target.held()
            found = difference_from(target, self._model_table(state), held) if held else "it is not there"
        return found if isinstance(found, str) or found.size else ""

    @property
    def _is_forced(self) -> bool:
        return self.workspace.is_full or self.model.key in self.workspace.adopted

    def _receipt(self, state: State) -> list[str]:
        connection = self._connection
        url = self._environment.expand(connection.url, connection.where)
        self.workspace.watch.variables(self._environment.used)
        return [
            state.content,
            self._environment.masker.digest(url, self._key, self.workspace.settings.database),
        ]

    @cached_property
    def _environment(self) -> Environment:
        """Return variables of its own, since those that the run fills in become part of models' recipes."""
        return Environment(self.workspace.layout)

    @cached_property
    def _connection(self) -> Connection:
        if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{1,2}}", self.name):
            raise OndatraError(
                "this is not the name of one table.", "Write CONNECTION.TABLE or CONNECTION.SCHEMA.TABLE."
            )
        if _parts(self.name)[-1].lower().startswith("_ondatra"):
            raise OndatraError("names that begin with _ondatra are the push's own.", "Choose another.")
        connections, (name, *_) = self.workspace.settings.connections, _parts(self.name)
        found = connections.get(name) or {key.lower(): c for key, c in connections.items()}.get(name.lower())
        if not found:
            hint = nearest_hint(name, list(connections), "connections")
            raise OndatraError(f"there is no connection {name} in ondatra.toml.", hint)
        if not found.url:
            raise OndatraError(
                f"{name} is a DuckDB file, and a push goes to PostgreSQL, MySQL or SQLite.",
                "Export a .parquet file for DuckDB to read.",
            )
        return found

    @property
    def _key(self) -> list[str]:
        key = list(self.model.directives.unique_key)
        return [*key, "valid_from"] if self.model.kind == "scd2" else key

    @cached_property
    def _owner(self) -> str:
        """Return what tells this warehouse from a clone's, which has the same project id, and from a copy."""
        path = self.workspace.layout.state_file(_OWNER_FILE)
        if not os.path.exists(path) and not self.workspace.is_dry:
            write_atomically(path, os.urandom(16).hex().encode())
        if not os.path.exists(path):
            return ""
        with open(path, "rb") as file:
            return digest(file.read().strip(), os.path.realpath(self.workspace.settings.database))

    def _require_ours(self, target: "Target", last: "Record | None") -> None:
        adopt = f"`ondatrasql run --adopt {self.model.name}`"
        held = target.held()
        if held and not (held.is_marked and last):
            raise OndatraError(
                "the table is there already, and no push created it.",
                f"Push to another name. To take it over and replace its rows, run {adopt}.",
            )
        if last and last.owner != self._owner:
            raise OndatraError(
                "another warehouse pushes to this table: a clone's, or this project's before it was moved.",
                f"Give this one a database of its own in .env. To take the table over, run {adopt}.",
            )
        other = last and last.model != self.model.key and self.workspace.graph.models.get(last.model)
        # Some databases take names that differ in case for the same.
        if other and any(_parts(n.lower())[-1:] == [target.name.lower()] for n in other.directives.pushes):
            raise OndatraError(
                f"{other.name} pushes to this table too.",
                f"Keep one of the two. To prefer this one, run {adopt}.",
            )

    def _model_table(self, state: State) -> "ModelTable":
        from ondatra_sched.pipeline.outputs.push.table import ModelTable
        from ondatra_sched.pipeline.outputs.push.target import Record

        workspace, model = self.workspace, self.model
        # A view is read once, as it may give other rows the second time.
        is_view = model.kind == "view"
        relation, rows = (
            workspace.session.scratch(f"FROM {model.table}") if is_view else (model.table, state.rows)
        )
        columns = workspace.session.columns(f"FROM {relation}")
        spelt = {column.name.lower(): column.name for column in columns}
        key = [spelt[name.lower()] for name in self._key]
        record = Record(self._owner, model.key, state.content, list(spelt.values()), key, rows)
        return ModelTable(
            relation,
            columns,
            record,
            lambda start: None if is_view else workspace.change_log.since(model.key, start),
        )

    @contextmanager
    def _opened(self, *, write: bool) -> Iterator["Target"]:
        from ondatra_sched.connections.resolving import resolve

        workspace = self.workspace
        endpoint = resolve(workspace.layout, self._connection, self._environment)
        target_class = getattr(import_module(f"{__package__}.{endpoint.kind}"), _TARGETS[endpoint.kind])
        *schema, name = _parts(self.name)[1:]
        with (
            self._spool_folder(is_alone=write) as folder,
            target_class.opened(
                endpoint, workspace.session, folder, "".join(schema), name, write=write
            ) as target,
        ):
            yield target

    @contextmanager
    def _spool_folder(self, *, is_alone: bool) -> Iterator[str]:
        """Yield a private folder beside the state, since the system's own may be held in memory."""
        from tempfile import TemporaryDirectory

        parent = self.workspace.layout.state_file("pushing")
        if is_alone:
            shutil.rmtree(parent, ignore_errors=True)  # what a killed push left
        self.workspace.layout.make_state_dir()
        os.makedirs(parent, exist_ok=True)
        with TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            yield folder


def _parts(name: str) -> list[str]:
    return list(map(unquoted, re.findall(_PART, name)))
