import os

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment


def environment(project, text, **shell):
    project.write(".env", text)
    return Environment(project.layout, shell)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("\ufeffA=1\r\n", "1"),
        ("export A = two words  # why", "two words"),
        ("A=p#ss=$x", "p#ss=$x"),
        ("A='  # kept \\n'", "  # kept \\n"),
        ('A="one\\ntwo \\"q\\""', 'one\ntwo "q"'),
        ('A="one\ntwo"\n\n', "one\ntwo"),
        ("A=\nB=1", ""),
        (r"A='a\\b\'", "a\\\\b\\"),
        (r'A="C:\temp\\new\\"', "C:\\temp\\new\\"),
        (r"A=\\host\new", r"\\host\new"),
        ("A=${B}\nB=1", "${B}"),
        ("A=1\nA=2", "2"),
    ],
)
def test_the_forms_of_a_value(project, text, value):
    assert environment(project, text).get("A") == value


def test_a_bad_line_is_named_but_not_shown(project):
    with pytest.raises(OndatraError, match=r"^\.env:3: ") as raised:
        environment(project, "A=1\n\nB='s3cr3t\nC=3")
    assert "s3cr3t" not in str(raised.value)
    assert Environment(project.layout, {}, strict=False).from_file == {"A": "1", "C": "3"}


def test_the_shell_wins_and_an_unset_name_is_an_error(project):
    found = environment(project, "A=file", A="shell")
    assert found.expand("${A}", "x:1") == "shell"
    with pytest.raises(OndatraError, match=r"x:1: \$\{B\} is not set"):
        found.expand("${B}", "x:1")


def test_a_value_in_a_url_is_encoded_and_redacted_in_either_form(project):
    found = environment(project, "PASSWORD=p@ss/w:rd")
    url = found.expand("postgresql://u:${PASSWORD}@h", "x")
    assert url == "postgresql://u:p%40ss%2Fw%3Ard@h"
    assert found.secrets.redact(f"{url} p@ss/w:rd") == "postgresql://u:${PASSWORD}@h ${PASSWORD}"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("'-----BEGIN-----\nMIIEvQIBADAN\n-----END-----'", "MIIEvQIBADAN"),
        ("postgresql://me:s3cr%40t@host/db", "s3cr@t"),
        ("two wörds", "two+w%C3%B6rds"),
        ("two wörds", "two w\\u00f6rds"),
    ],
)
def test_a_secret_is_known_by_its_lines_its_password_and_its_spellings(project, value, shown):
    assert environment(project, f"A={value}", A="overridden").secrets.redact(f"<{shown}>") == "<${A}>"


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_no_file_that_others_may_read_holds_a_secret(project):
    project.write(".env", "SHARE_TOKEN=hunter2hunter2")
    project.write("config/v.sql", "SET VARIABLE share = '${SHARE_TOKEN}'")
    project.write("hunter2hunter2/a.csv", "n\n1\n")
    project.model("a", "FROM read_csv(getvariable('share') || '/a.csv')")
    project.cli("run")
    project.append("hunter2hunter2/a.csv", "2\n")
    project.cli("run")
    project.model("b", "FROM a")
    assert project.cli("run").returncode == 0
    files = [path for path in (project.root / ".ondatra").rglob("*") if path.is_file()]
    modes = {path.name: path.stat().st_mode & 0o777 for path in files if b"hunter2" in path.read_bytes()}
    assert modes == {"queries": 0o600, "snapshot": 0o600}
