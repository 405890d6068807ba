"""Finds the columns of a query that a change of reading, or the rounding of a sum, may have reached."""

import re
from collections.abc import Sequence
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.derivation import ANY, Item, derived, items_of, passed_on
from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.pipeline.materializations.batch import Lineage, Reread
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import SCRIPT
from ondatra_sched.pipeline.targets import copy_target, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.registry import class_of
from ondatra_sched.sql.types import FLOATS, is_number
from ondatra_sched.warehouse.comparing import TOLERANCE
from ondatra_sched.warehouse.schema_evolution import TEXT_TYPES
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.syntax import parse

# When the data has changed too, a cent on a billion must still count.
_FINE_TOLERANCE = 1e-12
_picks_a_value = re.compile(r"(arg_?)?(min|max)(_.*)?|first|last|any_value|arbitrary|mode|count.*").fullmatch
_SUMS_IN_WINDOWS = {"sum", "avg", "mean"}

Conventions = dict[str, list[list[str]]]  # for a column's name, its type and convention in each scan
Changes = dict[str, tuple[list[str], list[str]]]  # and the one that it had, with the one that it has


def column_lineage(
    workspace: Workspace, model: Model, columns: Sequence[Column], memory: dict[str, Any]
) -> Lineage:
    """Describe how a query's columns came about, and note in `memory` what the next call compares with."""
    models = _sql_ancestors(workspace, model)
    states = (workspace.store.get(key) for one in models for key in one.tables)
    scripts = [state.memory for state in states if SCRIPT in state.sources]
    changes = _changes(_conventions(workspace, models), scripts, memory)
    is_inferred = bool(memory["conventions"]) or bool(scripts)
    may_round = any(one.info.is_keyed for one in models) and any(kind in FLOATS for _, kind in columns)
    if not (changes or may_round):
        return Lineage(is_inferred)
    items = items_of(parse(workspace.session, one.info.text or one.text).tree for one in models)
    reread, doubtful = _reread(items, changes, columns)
    cause = (
        f"its source's column {', '.join(sorted(changes))} is read otherwise than before" if changes else ""
    )
    if not may_round:
        return Lineage(is_inferred, reread, doubtful, cause)
    sums = {name for one in models for name, role in one.info.roles.items() if role == AGGREGATE}
    sums = {name for name in sums if not _picks_a_value(name)} | _SUMS_IN_WINDOWS
    rounded = _among(items, derived(items, (), [item for item in items if item.functions & sums]), columns)
    data, last = _data_version(workspace, model), memory.get("data")
    memory["data"] = data
    tolerance = TOLERANCE if last in (None, data) else _FINE_TOLERANCE
    return Lineage(is_inferred, reread, doubtful, cause, rounded, tolerance)


def _sql_ancestors(workspace: Workspace, model: Model) -> list[Model]:
    found, waiting = {}, [model.key]
    while waiting:
        one = workspace.graph.models.get(waiting.pop())
        if one and one.key not in found and not (one.is_python or one.error):
            found[one.key] = one
            waiting += one.tables
    return list(found.values())


def _conventions(workspace: Workspace, models: list[Model]) -> Conventions:
    found: Conventions = {}
    for model in models:
        query = query_target(model)
        own = workspace.store.get(query.key).sources
        for scan in query.scans:
            name = model.digest(scan)
            remembered = own.get(name) or workspace.store.get(copy_target(scan, model).key).sources.get(name)
            for column, reading in class_of(scan).conventions(remembered).items():
                found.setdefault(column.lower(), []).append(list(reading))
    return found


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
        if (lost := [one for one in before.get(name, ()) if one not in readings])
        and (gained := [one for one in readings if one not in before[name]])
    }


def _reread(
    items: list[Item], changes: Changes, columns: Sequence[Column]
) -> tuple[dict[str, Reread], set[str]]:
    """Return the columns that pass a changed one on, and those that are computed from one."""
    reread, doubtful = dict[str, Reread](), set[str]()
    for name, ((was, old), (now, new)) in changes.items():
        are_numbers = is_number(was) and is_number(now)
        is_text = was in TEXT_TYPES or now in TEXT_TYPES
        is_flipped = not is_text and old != new and ("," in (old, new) if are_numbers else bool(old and new))
        names = passed_on(items, name)
        reread |= dict.fromkeys(names - {ANY}, Reread(was, now, is_flipped))
        # A cast of plain text gives the value that the reader gave.
        casts = [one for one in items if one.is_cast and one.passes in names and is_text and (old or new)]
        computed = derived(items, names, casts)
        # A wider number or time has the same value, which shows only if it is made into text.
        doubtful |= _among(
            items, computed, [c for c in columns if is_text or is_flipped or c.type in TEXT_TYPES]
        )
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
