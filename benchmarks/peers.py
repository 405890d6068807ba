"""dbt-duckdb and SQLMesh on the same models, and dlt on the same rows."""

import re
from collections.abc import Iterator
from itertools import count

from benchmarks.bench import Bench, Figure, Timing, at_most, faster, side_by_side, timed
from benchmarks.changes import add_and_run
from benchmarks.projects import CHANGED_ROWS, Large, Project, Small
from benchmarks.python_source import load_dicts
from benchmarks.ticks import settled
from benchmarks.workloads import CHAIN

DBT = (
    "dbt-duckdb",
    "dbt-core<1.12",
)  # later ones download a binary from outside the registry as they install

_NEWER = "{{% if is_incremental() %}} {} event_id > (SELECT max(event_id) FROM {{{{ this }}}}) {{% endif %}}"
_NEW_ROWS = "FROM staging.enriched WHERE happened_at > (SELECT max({}) FROM {{{{ this }}}})"
_APPEND = "{{ config(materialized='incremental', incremental_strategy='append') }}\n"


def _by_key(key: str) -> str:
    return (
        f"{{{{ config(materialized='incremental', incremental_strategy='delete+insert', "
        f"unique_key='{key}') }}}}\n"
    )


def _if_incremental(condition: str) -> str:
    return f" {{% if is_incremental() %}} WHERE {condition} {{% endif %}} "


# What a careful dbt user writes: watermarks for appends, and the keys of the new rows for aggregates.
_MODELS = CHAIN.models
DBT_INCREMENTAL = {
    "raw.events": _APPEND + _MODELS["raw.events"] + _NEWER.format("WHERE"),
    "raw.customers": _MODELS["raw.customers"],
    "staging.events": _APPEND + _MODELS["staging.events"] + _NEWER.format("AND"),
    "staging.enriched": _APPEND + _MODELS["staging.enriched"] + _NEWER.format("WHERE"),
    "mart.by_day": _by_key("day")
    + _MODELS["mart.by_day"].replace(
        "GROUP BY", _if_incremental("happened_at >= (SELECT max(day) FROM {{ this }})") + "GROUP BY"
    ),
    "mart.by_customer": _by_key("customer_id")
    + _MODELS["mart.by_customer"].replace(
        "GROUP BY",
        _if_incremental(f"customer_id IN (SELECT customer_id {_NEW_ROWS.format('last_at')})") + "GROUP BY",
    ),
    "mart.latest": _by_key("customer_id")
    + _MODELS["mart.latest"].replace(
        "QUALIFY", _if_incremental("happened_at > (SELECT max(happened_at) FROM {{ this }})") + "QUALIFY"
    ),
}


class Dbt:
    def __init__(self, bench: Bench, project: Project, models: dict[str, str]) -> None:
        self._program = bench.environment("dbt", *DBT) / "dbt"
        self._project = project
        self.database = project.root / "dbt.duckdb"
        project.write(
            "dbt/dbt_project.yml",
            "name: peer\nprofile: peer\nflags: {send_anonymous_usage_stats: false}\nmodels: "
            "{+materialized: table}\n",
        )
        project.write(
            "dbt/profiles.yml",
            "peer: {target: it, outputs: {it: {type: duckdb, path: dbt.duckdb, threads: 2}}}\n",
        )
        project.write(
            "dbt/macros/schema.sql",
            "{% macro generate_schema_name(custom, node) %}{{ custom }}{% endmacro %}",
        )
        for model, sql in models.items():
            schema, name = model.split(".")
            linked = re.sub(r"\b(raw|staging|mart)\.(\w+)", r"{{ ref('\1_\2') }}", sql)
            project.write(
                f"dbt/models/{schema}_{name}.sql",
                f"{{{{ config(schema='{schema}', alias='{name}') }}}}\n{linked}",
            )

    def run(self) -> Timing:
        return timed(
            [self._program, "run", "--quiet", "--project-dir", "dbt", "--profiles-dir", "dbt"],
            self._project.root,
        )

    def first_build(self) -> Timing:
        self.database.unlink(missing_ok=True)
        return self.run()


class SqlMesh:
    def __init__(self, bench: Bench, project: Project) -> None:
        self._program = bench.environment("sqlmesh", "sqlmesh") / "sqlmesh"
        self._project = project
        self.database = project.root / "theirs.duckdb"  # its views name the catalog
        project.write(
            "sqlmesh/config.yaml",
            "gateways: {it: {connection: {type: duckdb, database: theirs.duckdb}}}\n"
            "model_defaults: {dialect: duckdb}\ndisable_anonymized_analytics: true\n",
        )
        for model, sql in project.models.items():
            read = re.sub(r"FROM ('.*?\.(csv|parquet)')", r"FROM read_\2(\1)", sql)
            project.write(
                f"sqlmesh/models/{model.replace('.', '_')}.sql", f"MODEL (name {model}, kind FULL);\n{read}"
            )
        self._call("plan", "--auto-apply", "--no-prompts")

    def run(self) -> Timing:
        return self._call("run")

    def plan_edit(self, model: str, sql: str) -> Timing:
        self._project.write(
            f"sqlmesh/models/{model.replace('.', '_')}.sql", f"MODEL (name {model}, kind FULL);\n{sql}"
        )
        return self._call("plan", "dev", "--auto-apply", "--no-prompts")

    def _call(self, *arguments: str) -> Timing:
        return timed([self._program, "--paths", "sqlmesh", *arguments], self._project.root)


def peers(bench: Bench) -> Iterator[Figure]:
    project = Small(bench, 50)
    dbt = Dbt(bench, project, project.models)
    dbt.run()  # so that it has parsed the project, as it would have in daily use
    ours, theirs = side_by_side(3, project.first_build, dbt.first_build)
    project.check_against(dbt.database)
    yield faster("first build, 50 small models", ours, theirs, "dbt", 5)

    mesh = SqlMesh(bench, settled(project))
    ours, by_dbt, by_mesh = side_by_side(5, project.run, dbt.run, mesh.run)
    project.check_against(dbt.database)
    project.check_against(mesh.database)
    yield faster("idle tick, 50 models", ours, by_dbt, "dbt", 60)
    yield faster("idle tick, 50 models", ours, by_mesh, "SQLMesh", 60)

    large = Large(bench, CHAIN, bench.rows)
    dbt = Dbt(bench, large, DBT_INCREMENTAL)
    large.run()
    dbt.run()
    ours, theirs = side_by_side(5, lambda: add_and_run(large), dbt.run)
    large.check_against(dbt.database)
    yield faster(f"chain: {CHANGED_ROWS} new rows", ours, theirs, "dbt, hand-written incremental", 4)


def plan(bench: Bench) -> Iterator[Figure]:
    """An edit of one small mart, which is another each time."""
    large, model, edits = Large(bench, CHAIN, bench.rows), "mart.by_day", count(1)
    settled(large)
    mesh = SqlMesh(bench, large)

    def edited() -> str:
        return f"SELECT *, {next(edits)} AS edit FROM ({CHAIN.models[model]}) AS days"

    def ours(*arguments: str) -> Timing:
        large.write(f"models/{model.replace('.', '/')}.sql", edited())
        return bench.ours(large.root, *arguments)

    planned, ran, theirs = side_by_side(
        5, lambda: ours("plan"), lambda: ours("run", model), lambda: mesh.plan_edit(model, edited())
    )
    yield at_most("`plan` of one mart", planned, ran, "running it", 1.5)
    yield faster("`plan` of one mart", planned, theirs, "`sqlmesh plan dev`", 10)


def dlt(bench: Bench) -> Iterator[Figure]:
    python = bench.environment("dlt", "dlt[duckdb,parquet]") / "python"
    ours, theirs = load_dicts(bench.program, python, bench.folder("dicts"), repeats=3)
    yield faster("1M dicts from a Python source", ours, theirs, "dlt", 5)
