"""A table or view that holds a query's result: a model's own, or one in the engine's schema."""

from dataclasses import dataclass, field

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.query_info import FileRead, Place, QueryInfo
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA

_COPY_PREFIX = f"{ENGINE_SCHEMA}.files "
STAGE_PREFIX = f"{ENGINE_SCHEMA}.stage "


@dataclass
class Target:
    schema: str
    name: str
    text: str
    info: QueryInfo
    model: Model  # for whose sake it is built
    tables: list[str] = field(default_factory=list)
    always: str = ""

    def __post_init__(self) -> None:
        self.key = f"{self.schema}.{self.name}".lower()
        self.table = identifier(self.schema, self.name)
        self.is_published = self.schema != ENGINE_SCHEMA
        self.is_view = self.is_published and self.model.kind == "view"
        self.keeps_order = self.is_published and self.model.keeps_order

    def stage_table(self, number: int) -> str:
        return identifier(*stage_key(self.key, number).split("."))


def query_target(model: Model) -> Target:
    """A model that keeps history has its query's present result beside it, to see what is new."""
    place = (
        (ENGINE_SCHEMA, f"query {model.key}")
        if model.kind in HISTORY_KINDS
        else (model.schema, model.table_name)
    )
    return Target(*place, model.text, model.info, model, model.tables, model.always)


def copy_target(scan: Scan, model: Model) -> Target:
    """The rows of files under a join or an aggregate: a file's old rows are gone once it changes."""
    info = QueryInfo(reads=[FileRead(scan, Place(5, 6, "files", False))], row_wise=True, end=6)
    return Target(ENGINE_SCHEMA, f"files {digest(scan)}", "FROM x", info, model)


def stage_key(owner: str, number: int) -> str:
    return STAGE_PREFIX + digest(owner, number)


def is_copy(key: str) -> bool:
    return key.startswith(_COPY_PREFIX)
