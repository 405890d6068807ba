"""The models in dependency order, and choosing some of them."""

import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from heapq import heapify, heappop, heappush

from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.warehouse.catalog import Catalog


class Graph:
    def __init__(self, models: Mapping[str, Model], catalog: Catalog) -> None:
        exports = _exports(models.values())
        self.dependants: dict[str, list[str]] = {key: [] for key in models}
        for model in models.values():
            _link(model, models, catalog, exports)
            for key in model.needs:
                self.dependants[key].append(model.key)
        self.models = {key: models[key] for key in self._sorted(models)}
        self._mark_inherited(catalog)

    def find(self, name: str) -> Model:
        """By its name, with or without the schema, or by its file."""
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

    def select(self, patterns: Iterable[str]) -> set[str]:
        """`+m` adds ancestors, and `m+` descendants."""
        needs = {key: model.needs for key, model in self.models.items()}
        chosen = set()
        for pattern in patterns:
            key = self.find(pattern.strip("+")).key
            chosen |= _reached([key], needs if pattern.startswith("+") else {})
            chosen |= _reached([key], self.dependants if pattern.endswith("+") else {})
        # A view is only a part of the queries that read it.
        views = {key: [k for k in keys if self.models[k].kind == "view"] for key, keys in needs.items()}
        return _reached(chosen, views)

    def _sorted(self, models: Mapping[str, Model]) -> list[str]:
        waiting = {key: len(model.needs) for key, model in models.items()}
        ready = [(0, key) for key, count in waiting.items() if not count]
        heapify(ready)
        order = []
        while ready:
            depth, key = heappop(ready)
            order.append(key)
            for dependant in self.dependants[key]:
                waiting[dependant] -= 1
                if not waiting[dependant]:
                    heappush(ready, (depth + 1, dependant))
        if len(order) < len(models):
            raise _cycle({key: models[key] for key, count in waiting.items() if count})
        return order

    def _mark_inherited(self, catalog: Catalog) -> None:
        """An order begins at a file or an ORDER BY, and lasts through filters and projections."""
        relied_on: set[str] = set()  # by a query
        shown: set[str] = set()  # by an export, for which only an ORDER BY counts
        for model in reversed(self.models.values()):
            shown |= {model.key} if model.directives.exports else set()
            for observed in (relied_on, shown):
                if model.key in observed and model.info.hands_order_on:
                    observed.update(model.tables)
            relied_on.update(model.tables if model.info.sees_order else ())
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


def _link(model: Model, models: Mapping[str, Model], catalog: Catalog, exports: Mapping[str, str]) -> None:
    model.always = model.info.always
    for path in model.info.tables:
        if key := catalog.resolve(path, models):
            model.tables += [] if key in model.tables else [key]
        else:
            model.always = model.always or f"reads {'.'.join(path)}, which is outside the warehouse"
    paths = [path for info in model.check_infos for path in info.tables]
    paths += [check.model.split(".", 1) for check in model.checks if check.model]
    keys = [catalog.resolve(path, models) or ".".join(path) for path in paths]
    model.check_tables = sorted(set(keys) - {model.key})
    writers = [
        key
        for path, key in exports.items()
        for read in model.info.reads
        if key != model.key and any(fnmatchcase(path, os.path.abspath(p)) for p in read.scan.patterns)
    ]
    model.needs = [
        key for key in dict.fromkeys([*model.tables, *model.check_tables, *writers]) if key in models
    ]


def _exports(models: Iterable[Model]) -> dict[str, str]:
    writers: dict[str, str] = {}
    for model in models:
        for path in model.directives.exports:
            other = writers.setdefault(os.path.abspath(os.path.expanduser(path)), model.key)
            own_input = any(
                fnmatchcase(os.path.abspath(path), os.path.abspath(pattern))
                for read in model.info.reads
                for pattern in read.scan.patterns
            )
            if other != model.key or own_input:
                why = "is one of its own inputs" if own_input else f"is the export of {other} too"
                model.error = OndatraError(f"{model.path}: {path} {why}.", "Export to another file.")
    return writers


def _reached(keys: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    waiting = list(keys)
    reached = set(waiting)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached


def _cycle(stuck: Mapping[str, Model]) -> OndatraError:
    path = {min(stuck): 0}
    key = min(stuck)
    while (key := next(need for need in stuck[key].needs if need in stuck)) not in path:
        path[key] = len(path)
    names = [stuck[step].name for step in [*list(path)[path[key] :], key]]
    return OndatraError(
        f"These models form a cycle: {' -> '.join(names)}.", "Each reads the next. Break one link."
    )
