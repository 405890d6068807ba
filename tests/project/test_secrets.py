"""A secret is redacted wherever text leaves, and cannot be had from what is stored."""

import os

import pytest

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.secrets import without_secrets
from tests.runs.ticks import kept_bytes, tick
from tests.support import Folder

TOKEN = "sk_live_4eC39HqLyjWDarjtT1zdp7dc9XbQ2mVn8RfKp0LsYw6UhGe3"


def environment(project, text):
    project.write(".env", text)
    return Environment(project.layout, {})


@pytest.mark.parametrize(
    ("variable", "text", "shown"),
    [
        (f"TOKEN={TOKEN}", f'Input: "{TOKEN[:47]}..."', 'Input: "${TOKEN}..."'),
        (f"TOKEN={TOKEN}", f"x{TOKEN[:5]}... ...{TOKEN[-5:]}", "x${TOKEN}... ...${TOKEN}"),
        (f"TOKEN={TOKEN}", f"near {TOKEN[9:30]} here", "near ${TOKEN} here"),
        ("SALT=pepper and salt", "pepper an…", "${SALT}…"),
        ("URL=https://hooks.example.com/services/T0/Zk81mQp02LxWv7", "at /Zk81mQp02LxWv7", "at /${URL}"),
        (
            "URL=https://hooks.example.com/services/T0/Zk81mQp02LxWv7",
            "hooks.example.com",
            "hooks.example.com",
        ),
        ("SINCE=2027-01-04", "next run 2027-01-04", "next run 2027-01-04"),
        ("PASSWORD=PASSWORD", "${PASSWORD}", "${PASSWORD}"),
    ],
)
def test_a_part_of_a_secret_is_redacted(project, variable, text, shown):
    assert environment(project, variable).secrets.redact(text) == shown


def test_the_projects_own_names_stay_readable(project):
    project.model("mart.customers", "SELECT lifetime_value, * FROM raw.orders")
    project.model("raw.orders", "SELECT 1")
    secrets = environment(project, "A=customers\nB=lifetime_value\nC=postcode\nPASSWORD=orders").secrets
    secrets.keep_readable(["postcode"])
    text = "models/mart/customers.sql:1: lifetime_value and postcode of raw.orders, models/raw/orders.sql"
    assert secrets.redact(f"{text}: password orders") == text + ": password ${PASSWORD}"


def test_every_method_of_the_api_is_covered(project):
    @without_secrets
    class Api:
        layout = project.layout

        def result(self):
            return {"status": "failed", "new_field": [(TOKEN,)]}

        def error(self):
            raise OndatraError(TOKEN, TOKEN, 2)

    environment(project, f"TOKEN={TOKEN}\nPASSWORD=failed")
    assert Api().result() == {"status": "failed", "new_field": [("${TOKEN}",)]}
    with pytest.raises(OndatraError) as raised:
        Api().error()
    assert (str(raised.value), raised.value.exit_code, raised.value.__context__) == (
        "${TOKEN}\n${TOKEN}",
        2,
        None,
    )


def test_a_secret_that_duckdb_cuts_short_leaves_by_no_way(project):
    project.write(".env", f"TOKEN={TOKEN}")
    project.write("config/v.sql", "SET VARIABLE token = '${TOKEN}'")
    project.write("ondatra.toml", "[jobs.j]\ncron = '@daily'\nsql = \"SELECT getvariable('token') AS t\"")
    project.model("a", "SELECT getvariable('token')::JSON AS v")
    commands = [("run", "--json"), ("run", "--job", "j"), ("sql", "SELECT getvariable('token')::JSON")]
    for done in (tick(project), *(project.cli(*words) for words in commands)):
        assert "${TOKEN}" in done.stdout + done.stderr
        assert TOKEN[:9] not in done.stdout + done.stderr
    assert TOKEN[:9].encode() not in kept_bytes(project)
    for name in ("history.sqlite", "history.sqlite-journal", "logs/pipeline.log") * (os.name == "posix"):
        assert (project.root / ".ondatra" / name).stat().st_mode & 0o777 == 0o600


def test_the_warehouse_gives_away_neither_a_path_nor_a_short_password(project, tmp_path):
    def recipes(folder):
        folder.write(".env", "TOKEN=hunter2hunter2\nPASSWORD=1234")
        folder.write("config/v.sql", "SET VARIABLE share = '${TOKEN}'; SET VARIABLE pin = '${PASSWORD}';")
        folder.write("config/w.sql", "CREATE MACRO salted(x) AS length(x || '${PASSWORD}')")
        folder.write("hunter2hunter2/a.csv", "n\n1\n")
        folder.model("a", "FROM read_csv(getvariable('share') || '/a.csv')")
        folder.model("b", "SELECT length(getvariable('pin')) AS n")
        folder.model("c", "SELECT salted('a') AS n")
        folder.run()
        folder.append("hunter2hunter2/a.csv", "2\n")
        assert folder.actions() == {"main.a": "incremental", "main.b": "skip", "main.c": "skip"}
        assert b"hunter2" not in (folder.root / "warehouse.duckdb").read_bytes()
        return folder.query("SELECT state->'recipe' FROM _ondatra.state WHERE key LIKE 'main.%' ORDER BY key")

    # Whoever guesses the password, and builds the same project with it, gets nothing to compare.
    assert not set(recipes(project)) & set(recipes(Folder(tmp_path / "guess")))


def masker(project, text):
    found = environment(project, text)
    found.expand("${TOKEN}", "x")
    return found.masker


def test_masked_data_comes_back_only_with_the_same_value_and_key(project):
    data = {"in/né1234/a.csv": [1234, "\né1234", "n%C3%A91234"]}
    masked = masker(project, "TOKEN=né1234").mask(data)
    assert str(masked).count("${TOKEN:") == 2
    assert masker(project, "TOKEN=né1234").unmask(masked) == data
    assert masker(project, "TOKEN=other").unmask(masked) is None
    (project.root / ".ondatra/key").unlink()
    assert masker(project, "TOKEN=né1234").unmask(masked) is None


def test_a_digest_is_keyed_only_where_it_holds_a_value(project):
    first = masker(project, "TOKEN=a'b").digest("SET x = 'a''b'")
    assert first == masker(project, "TOKEN=a'b").digest("SET x = 'a''b'") != digest("SET x = 'a''b'")
    assert masker(project, "TOKEN=a'b").digest("SET x = 1") == digest("SET x = 1")
