"""The ways in which a target's rows reach its materialization."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ondatra_sched.pipeline.incremental import engine
from ondatra_sched.pipeline.materializations.write import Feed
from ondatra_sched.pipeline.plan import Plan
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.source import Rows
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult, create_table

if TYPE_CHECKING:
    from ondatra_sched.pipeline.materializations.batch import Lineage


class PlanFeed(Feed):
    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        self.workspace = workspace
        self.plan = plan


class QueryFeed(PlanFeed):
    """The query as the user wrote it."""

    def query(self) -> str:
        return self.plan.inputs.query()

    def create(self, table: str) -> WriteResult:
        return engine.build(self.workspace, self.plan, table, by_stages=False)

    def is_lasting(self) -> bool:
        return not any(source.is_passing() for source in self.plan.inputs.sources.values())


class RowWiseFeed(QueryFeed):
    """A filter and a projection of one source, which loads them in a way that lets it apply changes."""

    def create(self, table: str) -> WriteResult:
        row_wise = self.plan.inputs.row_wise()
        assert row_wise
        return row_wise[0].load(self.workspace.session, table, row_wise[1])


class StagedFeed(QueryFeed):
    """The query by way of stored stages, from which later changes are quicker to work out."""

    def create(self, table: str) -> WriteResult:
        return engine.build(self.workspace, self.plan, table)


class RacingFeed(QueryFeed):
    """The query as the user wrote it, given up if a change would have been quicker."""

    def create(self, table: str) -> WriteResult:
        return engine.race(self.workspace, self.plan, table)


class SourceFeed(PlanFeed):
    """The rows of one source, as they are."""

    def rows(self) -> Rows:
        return self.plan.inputs.feeder.rows()

    def lineage(self, columns: Sequence[Column], memory: dict[str, Any]) -> "Lineage":
        from ondatra_sched.pipeline.column_lineage import column_lineage

        return column_lineage(self.workspace, self.plan.target.model, columns, memory)

    def create(self, table: str) -> WriteResult:
        from ondatra_sched.pipeline.materializations.keys import columns_named, last_of_each_key

        session, model, rows = self.workspace.session, self.plan.target.model, self.rows()
        key = columns_named(model.directives.unique_key, rows.columns, f"{model.name}: @unique_key")
        relation = last_of_each_key(session, rows.relation, key) if key else rows.relation
        return create_table(session, table, f"FROM {relation}")


def feeds_for(workspace: Workspace, plan: Plan) -> Iterator[Feed]:
    """Yield the best first. If the user's query is at fault, the last one says so with the right line."""
    target = plan.target
    if target.kind == "table" and not target.is_fed:
        if target.info.row_wise and not target.copies:
            yield RowWiseFeed(workspace, plan)
        elif engine.may_have_stages(workspace, plan):
            yield StagedFeed(workspace, plan)
    yield (SourceFeed if target.is_fed else QueryFeed)(workspace, plan)


def apply_change(workspace: Workspace, plan: Plan) -> WriteResult:
    """Apply the changes of a query's inputs to its table, or raise NotIncremental."""
    target = plan.target
    if row_wise := plan.inputs.row_wise():
        return row_wise[0].load_change(target.table, plan.before.held, row_wise[1], target.keeps_order)
    return engine.update(workspace, plan)
