"""The one entry point of incremental maintenance. It loads the rest only when there is work."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ondatra_sched.pipeline.plan import Plan
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.warehouse.changes import NotIncremental, Unsupported
from ondatra_sched.warehouse.session import QueryError
from ondatra_sched.warehouse.write_result import WriteResult

_UNKNOWN_NAME = re.compile("Referenced|Cannot extract field")


def why_not(workspace: Workspace, target: Target) -> NotIncremental | None:
    """Return why the target is always rebuilt, as far as its query alone tells."""
    from ondatra_sched.pipeline.incremental.shaping import shape_of

    try:
        shape_of(workspace, target)
    except NotIncremental as refusal:
        return refusal
    return None


def may_have_stages(workspace: Workspace, plan: Plan) -> bool:
    models = workspace.graph.models
    views = [models[key] for key in plan.inputs.tables if key in models and models[key].kind == "view"]
    return plan.target.info.is_keyed or any(view.info.is_keyed for view in views)


def build(workspace: Workspace, plan: Plan, table: str) -> WriteResult:
    """Create or replace the table by way of its stages, inside a transaction."""
    from ondatra_sched.pipeline.incremental.staging import fill_by_stages

    return fill_by_stages(workspace, plan.target, plan.inputs, plan.inputs.query(), table)


def update(workspace: Workspace, plan: Plan) -> WriteResult:
    """Apply the changes of the target's inputs to its table, inside a transaction."""
    from ondatra_sched.pipeline.incremental.maintenance import maintain_target

    tables = [key for key in plan.inputs.tables if key in plan.changed]
    scans = [scan for scan in plan.inputs.scans if scan in plan.changed]
    return maintain_target(workspace, plan.target, plan.before, plan.inputs, tables, scans)


@contextmanager
def falling_back(workspace: Workspace) -> Iterator[None]:
    """Turn what goes wrong in a transaction that is only a short cut into NotIncremental."""
    try:
        yield
    except QueryError as error:
        is_unbound = error.kind == "BinderException" and _UNKNOWN_NAME.search(error.message)
        why = "a correlated subquery" if is_unbound else error.message.splitlines()[0]
        raise Unsupported(why) from None
    except (LookupError, RecursionError):
        raise Unsupported("its parse tree has a form that is not known") from None
