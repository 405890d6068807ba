"""Puts the models in dependency order, and selects some of them."""

import os
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter

from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.pipeline.analysis.functions import CONNECTION
from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.project.export_formats import is_url
from ondatra_sched.sources.files.patterns import would_read
from ondatra_sched.sources.scan import Scan
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.config import TOO_EARLY


class Graph:
    """Links the models. `retired` are the keys of tables that a model built, and whose model is gone."""

    def __init__(self, models: Mapping[str, Model], catalog: Catalog, retired: Container[str] = ()) -> None:
        self.models = dict(models)
        self._catalog = catalog
        self.dependants: dict[str, list[str]] = {key: [] for key in models}
        self.check_edges: dict[str, list[str]] = {}  # those of a model's needs that only its checks have
        exports = self._exports()
        for model in models.values():
            self._link(model, exports)
            _refuse_retired(model, retired)
            for key in model.needs:
                self.dependants[key].append(model.key)
        self.models = {key: models[key] for key in self._sorted()}
        self._mark_inherited(catalog)

    def find(self, name: str) -> Model:
        """Return a model by its name, with or without the schema, or by its file."""
        wanted = name.lower()
        found = (
            [self.models[wanted]]
            if wanted in self.models
            else [
                model
                for model in self.models.values()
                if wanted in (model.table_name.lower(), model.path.lower())
            ]
        )
        if len(found) == 1:
            return found[0]
        if found:
            names = " or ".join(model.name for model in found)
            raise OndatraError(f"{name} could be {names}.", "Give its schema too.", WRONG_USAGE)
        raise OndatraError(
            f"There is no model {name}.", nearest_hint(name, list(self.models), "models"), WRONG_USAGE
        )

    def select(self, patterns: Iterable[str], exclude: Iterable[str] = ()) -> set[str]:
        """Return the keys that the selectors choose, or all if there are none, less the excluded."""
        chosen = (self._matching(patterns) or set(self.models)) - self._matching(exclude)
        # A view is only a part of the queries that read it.
        views = {key: [k for k in m.needs if self.models[k].kind == "view"] for key, m in self.models.items()}
        return _reached(chosen, views)

    def read_paths(self, model: Model) -> list[str]:
        """Return the entries of `@reads` that are files or globs."""
        return [entry for entry in model.directives.reads if not self._key_of(entry.split(".", 1))]

    def refuse_early(self, queries: Iterable[tuple[str, QueryInfo]]) -> None:
        """Refuse a query of `config/` that reads what a model writes, as it would be a tick behind."""
        for where, info in queries:
            keys, scans = set(map(self._key_of, info.tables)), [read.scan for read in info.reads]
            for key, model in self.models.items():
                if key in keys or _read_by(model.directives.exports, scans):
                    what = model.name if key in keys else f"the export of {model.name}"
                    raise OndatraError(f"{where}: it reads {what}, and would be a tick behind.", TOO_EARLY)

    def _matching(self, patterns: Iterable[str]) -> set[str]:
        """Return what selectors name: `*` stands for any letters, `+m` adds ancestors, `m+` descendants."""
        needs = {key: model.needs for key, model in self.models.items()}
        chosen = set()
        for pattern in patterns:
            name = pattern.strip("+")
            keys = self._like(name) if "*" in name else [self.find(name).key]
            chosen |= _reached(keys, needs if pattern.startswith("+") else {})
            chosen |= _reached(keys, self.dependants if pattern.endswith("+") else {})
        return chosen

    def _like(self, pattern: str) -> list[str]:
        keys = [
            key
            for key, model in self.models.items()
            if any(fnmatchcase(n.lower(), pattern.lower()) for n in (key, model.table_name, model.path))
        ]
        if keys:
            return keys
        schemas = sorted({f"{model.schema.lower()}.*" for model in self.models.values()})
        raise OndatraError(
            f"No model matches {pattern}.", nearest_hint(pattern, schemas, "schemas"), WRONG_USAGE
        )

    def _key_of(self, path: list[str]) -> str | None:
        return self._catalog.resolve(path, self.models)

    def _link(self, model: Model, exporters: list[Model]) -> None:
        model.always = model.info.always
        for path in model.info.tables:
            if not self._key_of(path):
                model.always = model.always or f"reads {'.'.join(path)}, which is outside the warehouse"
        declared = [entry.split(".", 1) for entry in model.directives.reads]
        if declared := list(filter(self._key_of, declared)):
            tables = [*model.info.tables, *declared]
            model.info = replace(model.info, tables=tables, opaque="@reads", row_wise=False)
        if not model.is_python and self.read_paths(model):
            model.always = model.always or f"@reads {self.read_paths(model)[0]}, which is not a table"
        model.tables = list(dict.fromkeys(filter(None, map(self._key_of, model.info.tables))))
        if model.kind == "view" and model.key in model.tables:
            model.tables.remove(model.key)
            model.error = OndatraError(
                f"{model.path}: the view reads itself: in a view, a name means its own schema's table first.",
                "Give the schema of the table that you mean.",
            )
        for read in (read for info in model.check_infos for read in info.table_reads):
            name = ".".join([read.connection, *read.path])
            model.error = OndatraError(
                f"{model.path}: a check cannot read {name}, which is a table of a connection.",
                f"Give it a model of its own, FROM {name}, and read that model.",
            )
        paths = [path for info in model.check_infos for path in info.tables]
        paths += [check.model.split(".", 1) for check in model.checks if check.model]
        model.check_tables = sorted({self._key_of(path) or ".".join(path) for path in paths} - {model.key})
        scans = self._scans(model)
        writers = [m.key for m in exporters if m is not model and _read_by(m.directives.exports, scans)]
        data = [key for key in dict.fromkeys([*model.tables, *writers]) if key in self.models]
        self.check_edges[model.key] = [k for k in model.check_tables if k in self.models and k not in data]
        model.needs = data + self.check_edges[model.key]
        model.export_needs = [key for key in writers if key not in (*model.tables, *model.check_tables)]

    def _scans(self, model: Model) -> list[Scan]:
        return [*(read.scan for read in model.info.reads), Scan("", tuple(self.read_paths(model)))]

    def _exports(self) -> list[Model]:
        """Return the models that export, having refused each export that is taken or feeds on itself."""
        exporters = [model for model in self.models.values() if model.directives.exports]
        writers: dict[str, str] = {}
        for model in exporters:
            for path in model.directives.exports:
                place = path if is_url(path) else os.path.abspath(os.path.expanduser(path))
                other, is_input = writers.setdefault(place, model.key), _read_by([path], self._scans(model))
                if other != model.key or is_input:
                    why = "is one of its own inputs" if is_input else f"is the export of {other} too"
                    model.error = OndatraError(f"{model.path}: {path} {why}.", "Export to another file.")
        return exporters

    def _sorted(self) -> list[str]:
        sorter = TopologicalSorter({key: model.needs for key, model in self.models.items()})
        try:
            sorter.prepare()
        except CycleError as error:
            keys = error.args[1][:0:-1]
            start = keys.index(min(keys))
            names = " -> ".join(self.models[key].name for key in keys[start:] + keys[: start + 1])
            raise OndatraError(
                f"These models form a cycle: {names}.", "Each reads the next. Break one link."
            ) from None
        order: list[str] = []
        while ready := sorted(sorter.get_ready()):
            order += ready
            sorter.done(*ready)
        return order

    def _mark_inherited(self, catalog: Catalog) -> None:
        """Mark what each model has from its inputs, or owes to its dependants.

        An order begins at a file or an ORDER BY, and lasts through filters and projections.
        """
        relied_on: set[str] = set()  # by a query
        shown: set[str] = set()  # by an export, for which only an ORDER BY counts
        for model in reversed(self.models.values()):
            sorts_itself = model.kind == "table" and model.info.result_order  # as it is written
            shown |= {model.key} if model.directives.exports and not sorts_itself else set()
            for observed in (relied_on, shown):
                if model.key in observed and model.info.hands_order_on:
                    observed.update(model.tables)
            if model.info.sees_order:
                ordered = (path for path in model.info.tables if path not in model.info.unordered)
                relied_on.update(filter(None, map(self._key_of, ordered)))
        for model in self.models.values():
            info, inputs = model.info, [self.models[key] for key in model.tables if key in self.models]
            has_order = info.is_sorted or (info.hands_order_on and any(m.keeps_order for m in inputs))
            model.keeps_order = model.kind in ("table", "view") and (
                (has_order and model.key in shown)
                or (model.key in relied_on and (has_order or (info.hands_order_on and bool(info.reads))))
            )
            model.volatile = model.info.volatile or any(m.volatile for m in inputs if m.kind == "view")
            model.collated = model.info.collated or any(
                self.models[key].collated if key in self.models else "COLLATE" in catalog.entries[key].ddl
                for key in model.tables
            )


def _refuse_retired(model: Model, retired: Container[str]) -> None:
    for key in (*model.tables, *model.check_tables):
        if key in retired:
            model.error = model.error or OndatraError(
                f"{model.path}: it reads {key}, whose model is gone, so those rows no longer change.",
                "Read the model under its new name. To keep the rows as a plain table, copy them with any "
                f"DuckDB client (CREATE TABLE {key}_kept AS FROM {key}), and read the copy.",
            )


def _read_by(exports: list[str], scans: Iterable[Scan]) -> bool:
    return any(
        is_url(path) == is_url(pattern) and would_read(scan.function, pattern, path)
        for path in exports
        for scan in scans
        if scan.function != CONNECTION
        for pattern in scan.patterns
    )


def _reached(keys: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    waiting = list(keys)
    reached = set(waiting)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached
