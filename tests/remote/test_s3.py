"""Objects in S3 are watched, fetched when they changed, and read as local files."""

import json
import shlex
import ssl
import subprocess
import sys

import pytest

from ondatra_sched.api import Project
from ondatra_sched.connections.aws import s3_settings
from ondatra_sched.connections.s3 import Bucket
from ondatra_sched.project.environment import Environment
from ondatra_sched.runs.snapshot import idle_report
from tests.remote.conftest import NO_EXTENSIONS
from tests.remote.s3_server import KEY, SECRET
from tests.servers import program
from tests.support import Folder


@pytest.fixture(autouse=True)
def keys(project, bucket):
    project.write(".env", bucket.dotenv)


@pytest.fixture
def downloads(monkeypatch):
    names, download = [], Bucket.download

    def noting(self, listed, path):
        names.append(listed.key.partition("/")[2])
        download(self, listed, path)

    monkeypatch.setattr(Bucket, "download", noting)
    return names


def test_only_the_objects_that_changed_are_fetched(project, bucket, downloads):
    for name in "abc":
        bucket.put(f"orders/{name}.csv", f"shop,n\n{name},1\n")
    project.model("orders", f"FROM '{bucket.url}/orders/*.csv'")
    project.model("total", "SELECT sum(n) AS n FROM orders")
    project.idle()
    assert sorted(downloads) == ["orders/a.csv", "orders/b.csv", "orders/c.csv"]
    downloads.clear()
    bucket.put("orders/a.csv", "shop,n\na,5\n")
    bucket.put("orders/d.csv", "shop,n\nd,1\n")
    bucket.store.delete("orders/b.csv")
    assert not idle_report(project.layout, project.database)
    assert project.actions(dry_run=True)["main.orders"] == "incremental"
    assert project.rows("total") == [(3,)]
    assert project.actions()["main.orders"] == "incremental"
    assert sorted(downloads) == ["orders/a.csv", "orders/d.csv"]
    assert project.rows("orders") == [("a", 5), ("c", 1), ("d", 1)] and project.rows("total") == [(7,)]
    assert len(list((project.root / ".ondatra/remote").rglob("*.csv"))) == 3
    assert project.actions(dry_run=True)["main.orders"] == "skip"


@pytest.mark.parametrize(
    "pattern", ["*.csv", "**/*.csv", "*/*.csv", "d/**", "d/?.csv", "d*/e/[xy].csv", "n[1].csv"]
)
def test_a_pattern_names_what_it_names_on_a_disk(project, bucket, pattern):
    for key in ("a b%20é.csv", "n[1].csv", "d/a.csv", "d/A.csv", "d/e/x.csv", "d-2/e/y.csv", "dd/ab.csv"):
        bucket.put(key, f"name\n{key}\n")
        project.write(f"lake/{key}", f"name\n{key}\n")
    bucket.put("d/_SUCCESS", "")
    project.model("a", f"FROM read_csv('{bucket.url}/{pattern}', header = true)")
    project.run()
    assert project.rows("a") == project.query(
        f"FROM read_csv('{project.root}/lake/{pattern}', header = true) ORDER BY ALL"
    )


def test_partitions_and_file_names_come_from_the_keys(tmp_path, bucket):
    project = Folder(tmp_path / "user=ann" / "shop")
    project.write(".env", bucket.dotenv)
    project.write("config/extensions.sql", NO_EXTENSIONS)
    project.parquet("one.parquet", "SELECT 1 AS v")
    keys = ["year=2023/at=10:30/x.parquet", "year=2024/at=a%20b/x.parquet"]
    for key in keys:
        bucket.put(key, (project.root / "one.parquet").read_bytes())
    project.model("a", f"SELECT *, filename FROM '{bucket.url}/**/*.parquet'")
    project.model("v", f"-- @kind: view\nSELECT sum(v) AS v FROM '{bucket.url}/**/*.parquet'")
    project.run()
    wanted = [(1, "10:30", 2023, f"{bucket.url}/{keys[0]}"), (1, "a b", 2024, f"{bucket.url}/{keys[1]}")]
    assert project.rows("a") == wanted and project.rows("v") == [(2,)]


def test_an_object_that_is_replaced_after_the_listing_is_listed_again(project, bucket, monkeypatch):
    bucket.put("a.csv", "v\n1\n")
    download, bodies = Bucket.download, ["v\n2\n"]

    def overtaken(self, listed, path):
        if bodies:
            bucket.put("a.csv", bodies.pop())
        download(self, listed, path)

    monkeypatch.setattr(Bucket, "download", overtaken)
    project.model("a", f"FROM '{bucket.url}/a.csv'")
    project.run()
    assert project.rows("a") == [(2,)]


def test_a_model_reads_in_the_same_run_what_another_exports(project, bucket):
    project.model("a", f"FROM '{bucket.url}/*.parquet'")
    for value in (1, 2):
        project.model("z", f"-- @export: {bucket.url}/z.parquet\nSELECT {value} AS v")
        project.run()
        assert project.rows("a") == [(value,)]
    project.idle()


def test_an_inbox_may_be_emptied_for_history_and_not_for_a_table(project, bucket):
    bucket.put("1.csv", "v\n1\n")
    project.model("kept", f"-- @kind: append\nFROM '{bucket.url}/*.csv'")
    project.model("now", f"FROM '{bucket.url}/*.csv'")
    project.run()
    bucket.store.delete("1.csv")
    results = project.run()
    assert results["main.kept"].action != "failed"
    assert f"No object matches {bucket.url}/*.csv" in results["main.now"].reason
    bucket.put("2.csv", "v\n2\n")
    project.run()
    assert project.rows("kept") == [(1,), (2,)] and project.rows("now") == [(2,)]


def test_verify_compares_with_the_bucket(project, bucket):
    bucket.put("a.csv", "v\n1\n")
    project.model("a", f"FROM '{bucket.url}/a.csv'")
    project.run()
    assert Project(project.root).verify()["status"] == "ok"
    bucket.put("a.csv", "v\n2\n")
    assert "its inputs changed" in project.cli("verify").stdout
    project.run()
    assert project.rows("a") == [(2,)]


def stand_in(project, site, endpoint, length=4, variables=""):
    """Serves s3://lake/a.csv from the web server, for what the real server cannot be made to do."""
    headers = {"Content-Length": length, "ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    for path in ("/lake/a.csv", f"{endpoint}/lake/a.csv"):
        site.pages[path] = lambda asked: asked.answer(200, b"v\n1\n", headers)
    keys = f"AWS_ACCESS_KEY_ID={KEY}\nAWS_SECRET_ACCESS_KEY={SECRET}\n"
    project.write(".env", f"AWS_ENDPOINT_URL={endpoint}\n{keys}{variables}")
    project.model("a", "FROM 's3://lake/a.csv'")


def test_a_body_that_is_cut_short_is_an_error(project, site):
    stand_in(project, site, site.url, length=100)
    assert "Cannot read s3://lake/a.csv" in project.run()["main.a"].reason
    assert not list((project.root / ".ondatra/remote").rglob("*.csv"))


def test_a_proxy_in_dotenv_is_used(project, site, bucket, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    stand_in(project, site, bucket.endpoint, variables=f"http_proxy={site.url}")
    project.run()
    assert project.rows("a") == [(1,)]


def test_a_certificate_is_checked_against_those_in_dotenv(project, site, monkeypatch):
    for name in ("SSL_CERT_FILE", "AWS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    certificate, key = project.root / "server.pem", project.root / "server.key"
    names = [
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    site.get_request = lambda: (tls.wrap_socket(site.socket.accept()[0], server_side=True), ("127.0.0.1", 0))
    address = site.url.replace("http:", "https:")
    project.model("web", f"FROM '{address}/lake/a.csv'")
    stand_in(project, site, address)
    assert [("ertificate" in result.reason) for result in project.run().values()] == [True, True]
    stand_in(project, site, address, variables=f"SSL_CERT_FILE={certificate}")
    project.run()
    assert project.rows("a") == project.rows("web") == [(1,)]


@pytest.mark.parametrize("line", ["AWS_REGION=eu west", 'AWS_SESSION_TOKEN="a\\nb"', "AWS_PROFILE=none"])
def test_a_wrong_setting_is_a_plain_error(project, bucket, line):
    project.write(".env", bucket.dotenv + line)
    project.model("a", f"FROM '{bucket.url}/*.csv'")
    assert "Check " in project.run()["main.a"].reason


def test_wrong_keys_are_explained_and_not_shown(project, bucket):
    project.write(".env", bucket.dotenv.replace(SECRET, "a-wrong-secret"))
    project.model("a", f"FROM '{bucket.url}/*.csv'")
    done = project.cli("run")
    said = done.stdout + done.stderr
    assert done.returncode == 1 and "SignatureDoesNotMatch" in said and "AWS_SECRET_ACCESS_KEY" in said
    assert "a-wrong-secret" not in said and "Traceback" not in said


@pytest.mark.parametrize("place", ["credentials", "process"])
def test_keys_come_from_a_profile(project, bucket, private_home, place):
    home = Folder(private_home)
    config = f"[default]\nregion = eu-west-1\n[profile shop]\nendpoint_url = {bucket.endpoint}\n"
    if place == "credentials":
        home.write(
            ".aws/credentials", f"[shop]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
        )
    else:
        answer = json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET})
        config += f"credential_process = {shlex.join([sys.executable, '-c', f'print({answer!r})'])}\n"
    home.write(".aws/config", config)
    project.write(".env", "AWS_PROFILE=shop\n")
    settings = s3_settings(Environment(project.layout))
    assert (settings["endpoint"], settings["access_key_id"]) == (bucket.endpoint, KEY)  # before any request
    bucket.put("a.csv", "v\n1\n")
    project.model("a", f"FROM '{bucket.url}/a.csv'")
    project.run()
    assert project.rows("a") == [(1,)]


def test_with_no_keys_no_role_is_asked_for_unless_the_user_says_so(project):
    """Only the settings are looked at: no client is made."""
    project.write(".env", "")
    assert s3_settings(Environment(project.layout, {})) == {"skip_signature": "true"}
    asking = Environment(project.layout, {"AWS_EC2_METADATA_DISABLED": "false"})
    assert s3_settings(asking) == {"skip_signature": "false"}


def test_a_plan_reads_the_bucket_and_delivers_nothing(project, bucket):
    bucket.put("in.csv", "v\n1\n2\n")
    project.write("ondatra.toml", '[connections.app]\nurl = "sqlite:///app.db"\n')
    project.model("a", f"FROM '{bucket.url}/in.csv'")
    project.run()
    project.model(
        "a", f"-- @push: app.a\n-- @export: {bucket.url}/out.csv\nFROM '{bucket.url}/in.csv' WHERE v > 1"
    )
    done = project.cli("plan", "--json")
    assert json.loads(done.stdout)["models"][0]["deleted"] == 1, done.stderr
    assert [found["path"] for found in bucket.store.list().collect()] == ["in.csv"]
    assert not (project.root / "app.db").exists()
