"""The tables and views that a run maintains: each model's own, and those behind it in the engine's schema."""

from dataclasses import dataclass, field

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.query_info import FileRead, Place, QueryInfo
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA

COPY_PREFIX = f"{ENGINE_SCHEMA}.files "
STAGE_PREFIX = f"{ENGINE_SCHEMA}.stage "


@dataclass
class Target:
    schema: str
    name: str
    model: Model  # for whose sake it is built
    text: str = ""  # its query. With none, it is fed the rows of one source as they are
    info: QueryInfo = field(default_factory=QueryInfo)
    tables: list[str] = field(default_factory=list)  # the keys of those that it reads
    always: str = ""
    copies: "dict[Scan, Target]" = field(default_factory=dict)  # which it reads in place of these scans

    def __post_init__(self) -> None:
        self.key = f"{self.schema}.{self.name}".lower()
        self.is_published = self.schema != ENGINE_SCHEMA
        self.table = self.model.table if self.is_published else identifier(self.schema, self.name)
        self.kind = self.model.kind if self.is_published else "table"
        self.is_view = self.kind == "view"
        self.is_fed = not self.text
        self.keeps_history = self.kind in HISTORY_KINDS
        self.keeps_order = self.is_published and self.model.keeps_order

    @property
    def scans(self) -> list[Scan]:
        """The scans that it reads where they lie."""
        return [
            scan for scan in dict.fromkeys(read.scan for read in self.info.reads) if scan not in self.copies
        ]

    def stage_table(self, number: int) -> str:
        return identifier(*stage_key(self.key, number).split("."))


def query_target(model: Model) -> Target:
    """Return the target that holds a model's query. For one with history, that is a table beside its own."""
    schema, name = model.schema, model.table_name
    if model.kind in HISTORY_KINDS:
        schema, name = query_key(model.key).split(".", 1)
    return Target(schema, name, model, model.text, model.info, model.tables, model.always)


def fed_target(model: Model) -> Target:
    """Return the table of a Python source, or the one that keeps the history of a query."""
    tables = model.tables if model.is_python else [query_target(model).key]
    return Target(model.schema, model.table_name, model, tables=tables)


def copy_target(scan: Scan, model: Model) -> Target:
    """Return our copy of a scan's rows. A join or an aggregate needs the old rows, which a file loses."""
    info = QueryInfo(reads=[FileRead(scan, Place(5, 6, "files", False))], row_wise=True, end=6)
    return Target(ENGINE_SCHEMA, f"files {model.digest(scan)}", model, "FROM x", info)


def query_key(owner: str) -> str:
    return f"{ENGINE_SCHEMA}.query {owner}"


def stage_key(owner: str, number: int) -> str:
    return STAGE_PREFIX + digest(owner, number)
