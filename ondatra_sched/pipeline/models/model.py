"""A project's models, as their files describe them."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS, Check, Directives, parse_directives
from ondatra_sched.project.discovery import find_files
from ondatra_sched.project.export_formats import format_of
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.text import read_text
from ondatra_sched.sql.quoting import identifier, identifiers
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.syntax import SqlSyntaxError

if TYPE_CHECKING:
    from ondatra_sched.pipeline.models.check_syntax import ParsedCheck

RESERVED_SCHEMAS = (ENGINE_SCHEMA, "ondatra", "temp", "system", "information_schema", "pg_catalog")


@dataclass
class Model:
    path: str  # from the root
    schema: str
    table_name: str
    text: str = ""
    info: QueryInfo = field(default_factory=QueryInfo)
    directives: Directives = field(default_factory=Directives)
    checks: "list[ParsedCheck]" = field(default_factory=list)
    check_infos: list[QueryInfo] = field(default_factory=list)
    error: OndatraError | None = None  # of its file; it fails, and the others go on
    digest: Callable[..., str] = digest  # keyed where a value may be a secret
    # The graph fills in the rest.
    tables: list[str] = field(default_factory=list)  # the keys of what its query reads
    check_tables: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)  # the keys of the models that come first
    export_needs: list[str] = field(default_factory=list)  # those of them of which it reads only an export
    always: str = ""  # why it runs every time
    volatile: bool = False  # it, or a view that it reads, uses now(), random() or the like
    keeps_order: bool = False  # its rows have an order, and something depends on that
    collated: bool = False

    def __post_init__(self) -> None:
        self.name = f"{self.schema}.{self.table_name}"
        self.key = self.name.lower()
        self.table = identifier(self.schema, self.table_name)
        self.is_python = self.path.lower().endswith(".py")

    @property
    def kind(self) -> str:
        return self.directives.kind

    @property
    def is_plain_query(self) -> bool:
        """Whether it touches nothing but the warehouse, so that it can be done twice unseen."""
        outputs = self.directives.exports or self.directives.pushes
        return self.kind == "table" and not (self.is_python or self.info.reads or outputs)


def find_models(layout: Layout) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for path in find_files(layout, "models", (".sql", ".py")):
        *folders, stem = path.rpartition(".")[0].split("/")[1:]
        model = Model(path, folders[0] if folders else "main", "__".join([*folders[1:], stem]))
        if model.is_python and stem.startswith("_"):
            continue
        if other := models.get(model.key):
            raise OndatraError(f"{other.path} and {path} are both the table {model.name}.", "Rename one.")
        models[model.key] = model
    return models


def read_model(model: Model, analyse: Callable[..., QueryInfo], database: str, folder: str) -> None:
    """`database` is the warehouse's name in SQL. `folder` holds the code."""
    # With its database, or a temporary table from config/ could take its rows.
    model.table = identifier(database, model.schema, model.table_name)
    try:
        if model.schema.lower() in (*RESERVED_SCHEMAS, database):
            raise OndatraError(
                f"{model.path}: the schema name {model.schema} is taken.", "Rename the folder."
            )
        model.text = read_text(os.path.join(folder, model.path), model.path)
        if model.is_python:
            from ondatra_sched.sources.python.comments import comment_lines

            comments = comment_lines(model.text, model.path)
        else:
            model.info = analyse(model.text)
            comments = model.info.comments
        model.directives = parse_directives(comments, model.path)
        _check_directives(model)
        if model.kind == "view":
            model.info = analyse(model.text, model.schema)
        _read_checks(model, analyse)
    except SqlSyntaxError as error:
        model.error = OndatraError(f"{model.path}:{error.line}: {error.message}", error.hint)
    except OndatraError as error:
        model.error = error
    except RecursionError:
        model.error = OndatraError(f"{model.path} is nested too deeply.", "Split it into several models.")


def _check_directives(model: Model) -> None:
    if model.is_python and model.kind == "view":
        raise OndatraError(f"{model.path}: a Python source cannot be a view.", "Choose another @kind.")
    if model.directives.every and not model.is_python:
        raise OndatraError(
            f"{model.path}: @every is for Python sources.", "A query runs when its inputs change."
        )
    for path in model.directives.exports:
        format_of(path)


def _read_checks(model: Model, analyse: Callable[[str], QueryInfo]) -> None:
    checks = list(model.directives.checks)
    if model.directives.unique_key and model.kind not in HISTORY_KINDS:
        key = identifiers(model.directives.unique_key)
        checks += [
            Check(f"{name}({key})", model.directives.key_line, True) for name in ("not_null", "unique")
        ]
    for check in checks:
        from ondatra_sched.pipeline.models.check_syntax import parse_check

        model.checks.append(parsed := parse_check(check, model.path))
        if parsed.condition:
            try:
                model.check_infos.append(analyse(f"SELECT {parsed.condition}"))
            except SqlSyntaxError as error:
                raise SqlSyntaxError(
                    f"cannot read the check {parsed.condition}: {error.message}\n"
                    "Write a SQL condition, or unique, not_null, accepted_values, references or row_count.",
                    check.line,
                ) from None
