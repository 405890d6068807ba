"""Finds the columns of a query that a change of reading, or the rounding of a sum, may have reached."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.derivation import (
    ANY,
    Item,
    by_place,
    derived,
    items_of,
    macro_item,
    passed_on,
)
from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.pipeline.materializations.batch import Lineage, Reread
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import SCRIPT
from ondatra_sched.pipeline.targets import copy_target, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.registry import class_of
from ondatra_sched.sources.source import ScanSource
from ondatra_sched.sql.types import FLOATS, is_number
from ondatra_sched.warehouse.comparing import TOLERANCE
from ondatra_sched.warehouse.schema_evolution import TEXT_TYPES
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.syntax import code_tokens, parse, unquoted

# When the data has changed too, a cent on a billion must still count.
_FINE_TOLERANCE = 1e-12
_picks_a_value = re.compile(r"(arg_?)?(min|max)(_.*)?|first|last|any_value|arbitrary|mode|count.*").fullmatch
_SUMS_IN_WINDOWS = {"sum", "avg", "mean"}
_DEPEND_ON_TYPE = {"//", "divide", "hash"}
_BARE_TEXT = ["VARCHAR", "escape none"]  # the reading of a file whose quotes were found to be text

Conventions = dict[str, list[list[str]]]  # for a column's name, its type and convention in each scan
Changes = dict[str, tuple[list[str], list[str]]]  # and the one that it had, with the one that it has


def column_lineage(
    workspace: Workspace, model: Model, columns: Sequence[Column], memory: dict[str, Any]
) -> Lineage:
    """Describe how a query's columns came about, and note in `memory` what the next call compares with."""
    models = _sql_ancestors(workspace, model)
    states = (workspace.store.get(key) for one in models for key in one.tables)
    scripts = [state.memory for state in states if SCRIPT in state.sources]
    conventions = _conventions(workspace, models)
    is_upgraded = _is_upgraded(workspace, models, conventions, memory)
    changes = _changes(conventions, scripts, memory)
    is_inferred = bool(memory["conventions"]) or bool(scripts)
    may_round = any(one.info.is_keyed for one in models) and any(kind in FLOATS for _, kind in columns)
    if not (changes or may_round):
        return Lineage(is_inferred, is_upgraded=is_upgraded)
    items = _items(workspace, models)
    reread, doubtful = _reread(items, changes, columns)
    cause = (
        f"its source's column {', '.join(sorted(changes))} is read otherwise than before" if changes else ""
    )
    if not may_round:
        return Lineage(is_inferred, reread, doubtful, cause, is_upgraded=is_upgraded)
    sums = {name for one in models for name, role in one.info.roles.items() if role == AGGREGATE}
    sums = {name for name in sums if not _picks_a_value(name)} | _SUMS_IN_WINDOWS
    rounded = _among(items, derived(items, (), [item for item in items if item.functions & sums]), columns)
    data, last = _data_version(workspace, model), memory.get("data")
    memory["data"] = data
    tolerance = TOLERANCE if last in (None, data) else _FINE_TOLERANCE
    return Lineage(is_inferred, reread, doubtful, cause, rounded, tolerance, is_upgraded)


def _sql_ancestors(workspace: Workspace, model: Model) -> list[Model]:
    found, waiting = {}, [model.key]
    while waiting:
        one = workspace.graph.models.get(waiting.pop())
        if one and one.key not in found and not (one.is_python or one.error):
            found[one.key] = one
            waiting += one.tables
    return list(found.values())


def _items(workspace: Workspace, models: list[Model]) -> list[Item]:
    """Return the columns of the models' queries, and of the views and macros that they use."""
    trees, items = [], list[Item]()
    for model in models:
        tree = parse(workspace.session, model.info.text or model.text).tree
        walk = workspace.analyser.analyser.walk(tree, model.schema if model.kind == "view" else "")
        trees += [tree, *walk.bodies]
        for key in walk.info.definitions:
            for body in workspace.config.definitions[key]:
                if body.is_table:  # a macro's parameters, or a view's list of columns
                    names = body.parameters or [unquoted(one.text) for one in code_tokens(body.signature)]
                    items += map(by_place, names)
                else:
                    items.append(macro_item(key.split(" ", 1)[1], parse(workspace.session, body.query).tree))
    return items + items_of(trees)


def _scans(workspace: Workspace, models: list[Model]) -> Iterator[tuple[type[ScanSource], Any]]:
    """Yield the class of each source that the models scan, and what is remembered of it."""
    for model in models:
        query = query_target(model)
        own = workspace.store.get(query.key).sources
        for scan in query.scans:
            name = model.digest(scan)
            remembered = own.get(name) or workspace.store.get(copy_target(scan, model).key).sources.get(name)
            yield class_of(scan), remembered


def _conventions(workspace: Workspace, models: list[Model]) -> Conventions:
    found: Conventions = {}
    for source, remembered in _scans(workspace, models):
        for column, reading in source.conventions(remembered).items():
            found.setdefault(column.lower(), []).append(list(reading))
    return found


def _is_upgraded(workspace: Workspace, models: list[Model], now: Conventions, memory: dict[str, Any]) -> bool:
    """Tell whether the engine has changed since the last batch, and no delivery explains other rows."""
    if not models:
        return False
    engine = workspace.store.get(query_target(models[0]).key).recipe.get("engine")
    was, memory["engine"] = memory.get("engine"), engine
    if was == engine or "at" not in memory:
        return False
    if "conventions" not in memory and any(
        one == _BARE_TEXT for readings in now.values() for one in readings
    ):
        return True  # the first release joined the lines between stray quotes into one row
    if any(one.always or one.volatile or one.info.daily or one.info.clocks for one in models):
        return False
    others = {key for one in models for key in one.tables} - {one.key for one in models}
    times = [workspace.store.get(key).changed_at or float("inf") for key in others]
    times += [source.last_written(remembered) for source, remembered in _scans(workspace, models)]
    return max(times, default=0) < datetime.fromisoformat(memory["at"]).timestamp()


def _changes(now: Conventions, scripts: list[dict[str, Any]], memory: dict[str, Any]) -> Changes:
    """Compare the conventions with those in `memory`, and put them there."""
    before = memory.get("conventions", {})
    if memory and "conventions" not in memory:
        # The first stored format had none, and took dates with the names of months for text.
        before = {name: [["VARCHAR", ""]] for name, one in now.items() if "%b" in one[0][1].lower()}
    # A Python source's history respells its rows when a column goes from text to values, or back.
    for script in scripts:
        for name, (kind, _) in script.get("notations", {}).items():
            given = script["types"][name]
            before = {name: [[kind if given in TEXT_TYPES else "VARCHAR", ""]]} | before
            now.setdefault(name, []).append([given, ""])
    memory["conventions"] = before | now
    return {
        name: (lost[0], gained[0])
        for name, readings in now.items()
        if (lost := _surplus(before.get(name, []), readings)) and (gained := _surplus(readings, before[name]))
    }


def _surplus(readings: list[list[str]], others: list[list[str]]) -> list[list[str]]:
    """Return the readings that more scans have here. Two scans may each have a column of one name."""
    return [one for one in readings if readings.count(one) > others.count(one)]


def _reread(
    items: list[Item], changes: Changes, columns: Sequence[Column]
) -> tuple[dict[str, Reread], set[str]]:
    """Return the columns that pass a changed one on, and those that are computed from one."""
    reread, doubtful = dict[str, Reread](), set[str]()
    for name, ((was, old), (now, new)) in changes.items():
        are_numbers = is_number(was) and is_number(now)
        is_text = was in TEXT_TYPES or now in TEXT_TYPES
        is_flipped = not is_text and old != new and ("," in (old, new) if are_numbers else bool(old and new))
        is_requoted = (old if was in TEXT_TYPES else "") != (new if now in TEXT_TYPES else "")
        outer, *inner = name.replace("[]", "").split(".")  # a field inside a column is named as `o.tags[]`
        names = {one for part in {name, *inner[-1:]} for one in passed_on(items, part)}
        reread |= dict.fromkeys(names - {ANY}, Reread(was, now, is_flipped, is_requoted))
        # A cast of plain text gives the value that the reader gave.
        casts = [one for one in items if one.is_cast and one.passes in names and is_text and (old or new)]
        computed = derived(items, names | passed_on(items, outer), casts)
        if any(one.name == ANY and ANY in one.reads for one in items):
            computed |= derived(items, (), [by_place(name)])  # trim(COLUMNS(*)) keeps the columns' names
        # A wider number or time has the same value, which only text and a few functions show.
        shown = [c for c in columns if is_text or is_flipped or c.type in TEXT_TYPES]
        by_type = [one for one in items if one.name in computed and one.functions & _DEPEND_ON_TYPE]
        doubtful |= _among(items, computed, shown) | _among(items, derived(items, (), by_type), columns)
    return reread, doubtful


def _among(items: list[Item], names: set[str], columns: Sequence[Column]) -> set[str]:
    """Return the columns that have one of these names. Those that nothing names may be ANY."""
    known = {name for item in items for name in (item.name, *item.reads)}
    lowered = (column.name.lower() for column in columns)
    return {name for name in lowered if name in names or (ANY in names and name not in known)}


def _data_version(workspace: Workspace, model: Model) -> str:
    """Sum up the tables at the top of a model's lineage, which a rebuild leaves as they are."""
    states, waiting = {}, [query_target(model).key]
    while waiting:
        if (key := waiting.pop()) not in states:
            states[key] = workspace.store.get(key)
            waiting += states[key].inputs
    sums = {query_target(one).key for one in _sql_ancestors(workspace, model) if one.info.is_keyed}
    return digest(sorted(state.version for key, state in states.items() if not (state.inputs or key in sums)))
