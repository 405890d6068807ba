"""A target's query as a shape, with its views written out, and the tables and files that it reads."""

from ondatra_sched.pipeline.analysis.splicing import with_relations
from ondatra_sched.pipeline.incremental.inputs import Input, Inputs
from ondatra_sched.pipeline.incremental.recognise import Recogniser
from ondatra_sched.pipeline.incremental.shapes import Shape, sources
from ondatra_sched.pipeline.inputs import Inputs as Reading
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.targets import Target, copy_target, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA

_BYTES_PER_ROW = 50  # a guess is enough to weigh a change


def shape_of(workspace: Workspace, target: Target) -> Shape:
    models = workspace.graph.models
    if target.always:
        raise NotIncremental(target.always)
    if target.keeps_order and target.info.is_sorted:
        raise NotIncremental("ORDER BY, on which an export or a dependant relies")
    if target.model.collated or any(
        "default_collation" in setting.lower() for setting in workspace.config.settings
    ):
        raise NotIncremental("a collation")

    parts: list[Model] = []  # the model, and the views written out in it
    roles: dict[str, str] = {}

    def tree_of(query: Target) -> Tree:
        info = query.info
        if info.sees_position or (any(read.scan.wants_filename for read in info.reads) and not info.row_wise):
            raise NotIncremental("filename or rowid")
        roles.update(info.roles)
        parts.append(query.model)
        text = with_relations(query.text, info, lambda scan: copy_target(scan, query.model).table)
        return syntax.parse(workspace.session, text).tree

    def look_up(path: list[str]) -> str | Tree:
        key = ".".join(path) if path[0] == ENGINE_SCHEMA else workspace.catalog.resolve(path, models)
        if key in models:
            return tree_of(query_target(models[key])) if models[key].kind == "view" else key
        if key and not (key in workspace.catalog.entries and workspace.catalog.entries[key].is_view):
            return key
        raise NotIncremental(f"{'.'.join(path)}, which is neither a table nor a model")

    recogniser = Recogniser(look_up, roles)
    shape = recogniser.whole(tree_of(target))
    shape.relies_on_order = target.keeps_order or any(part.info.sees_order for part in parts)
    if recogniser.sorts_inside and shape.relies_on_order:
        raise NotIncremental("it relies on the ORDER BY of its input")
    return shape


def scans_in_place(target: Target, reading: Reading) -> dict[str, Scan]:
    """Files that are too large to copy, by the key that they have in a shape."""
    scans = (read.scan for read in target.info.reads if read.scan in reading.scans)
    return {copy_target(scan, target.model).key: scan for scan in scans}


def inputs_of(workspace: Workspace, target: Target, reading: Reading, shape: Shape) -> Inputs:
    """As they are now, without their changes."""
    session, in_place = workspace.session, scans_in_place(target, reading)
    tables = {}
    for key in sources(shape.root):
        if scan := in_place.get(key):
            relation = reading.scans[scan].relation()
            rows = reading.scans[scan].size // _BYTES_PER_ROW
            tables[key] = Input(relation, session.columns(f"FROM {relation}"), rows, has_past=False)
        elif entry := workspace.catalog.entries.get(key):
            state = workspace.store.get(key)
            tables[key] = Input(entry.table, state.held.columns, state.rows)
        else:
            raise NotIncremental("it reads a table or files that it did not follow before")
    return Inputs(session, tables, shape.roles)
