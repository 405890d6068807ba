"""config/, and the secrets in it."""

import ast
import re

import duckdb
import pytest

from ondatra_sched import Project
from ondatra_sched.errors import OndatraError
from ondatra_sched.warehouse.reserved import RESERVED
from tests.support import REPOSITORY


def test_values_from_the_environment_stay_values(project):
    project.write(".env", "A=it's; DROP TABLE x\nP=p@ss/word\nN=3\n")
    project.write(
        "config/v.sql",
        "-- ${UNSET} in a comment\nSET VARIABLE a = '${A}'; SET VARIABLE b = ${A};\n"
        "SET VARIABLE u = 'db://me:${P}@host'; SET VARIABLE n = ${N};",
    )
    project.model(
        "a", "SELECT getvariable('a') a, getvariable('b') b, getvariable('u') u, getvariable('n') n"
    )
    project.run()
    assert project.rows("a") == [
        ("it's; DROP TABLE x", "it's; DROP TABLE x", "db://me:p%40ss%2Fword@host", 3)
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("\nSET VARIABLE a = '${NOT_SET_ANYWHERE}'", r"config/c\.sql:2: \$\{NOT_SET_ANYWHERE\} is not set"),
        ("SELECT 1;\n\nSELEC 2", r"config/c\.sql:3"),
        ("CREATE MACRO m(x) AS\n nope(x)", r"config/c\.sql:2"),
        ("CREATE MACRO util.m(x) AS x", "cannot be in a schema"),
    ],
)
def test_a_mistake_in_config_names_its_line(project, config, message):
    project.write("config/c.sql", config)
    with pytest.raises(OndatraError, match=message):
        project.run()


def test_secrets_reach_no_error_and_no_stored_file(project):
    project.write(".env", "API_TOKEN=hunter2hunter2\n")
    project.write("config/v.sql", "SET VARIABLE token = '${API_TOKEN}'")
    project.model("a", "SELECT getvariable('token')::INT AS v")
    project.model("b", "SELECT length(getvariable('token')) AS v")
    reason = Project(project.root).run()["models"][0]["reason"]
    assert "${API_TOKEN}" in reason
    assert "hunter2" not in reason
    stored = [path for path in project.root.rglob("*") if path.is_file() and path.name != ".env"]
    assert not any(b"hunter2" in path.read_bytes() for path in stored)


def test_macros_do_not_stay_in_the_warehouse(project):
    project.write("config/m.sql", "CREATE MACRO m(x) AS x")
    project.model("a", "SELECT m(1) AS v")
    project.run()
    assert project.query("SELECT count(*) FROM duckdb_functions() WHERE function_name = 'm'") == [(0,)]


def test_a_view_never_stores_a_secret(project):
    project.write(".env", "SALT=pepper-and-salt\n")
    project.write("in.csv", "v\na\n")
    project.write(
        "config/m.sql", "CREATE MACRO hashed() AS TABLE SELECT md5('${SALT}' || v) AS v FROM 'in.csv'"
    )
    project.model("a", "-- @kind: view\nFROM hashed()")
    assert "Make it a `table` model" in project.run()["main.a"].reason
    assert b"pepper" not in (project.root / "warehouse.duckdb").read_bytes()


def functions_that_we_call():
    """Returns the names before a bracket in the strings of the code that writes SQL for the warehouse."""
    package, names = REPOSITORY / "ondatra_sched", set()
    for folder in ("warehouse", "pipeline", "sources"):
        for path in (package / folder).rglob("*.py"):
            if {"databases", "push"}.isdisjoint(path.relative_to(package).parts):
                found = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
                docstrings = {node.value for node in found if isinstance(node, ast.Expr)}
                texts = (str(n.value) for n in found if isinstance(n, ast.Constant) and n not in docstrings)
                names.update(re.findall(r"(?<![\w.])(\w+)\(", " ".join(texts)))
    return names & {name for (name,) in duckdb.sql("SELECT function_name FROM duckdb_functions()").fetchall()}


def test_no_macro_may_hide_a_function_that_we_call():
    assert functions_that_we_call() - RESERVED == set(), "add these to warehouse/reserved.py"
