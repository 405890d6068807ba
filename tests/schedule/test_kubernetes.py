"""Against a real control plane, with tools/kubelet.py in place of a node."""

import json
import os
import shutil
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
import yaml
from cronsim import CronSim

from tests.cron.expressions import real_expressions
from tests.schedule.machines import FAR, FAR_TOO, TOOLS, Machine, unavailable, wait_until, write_program
from tests.schedule.test_exactness import CASES, files
from tests.support import PROGRAM, Folder

# Holds a run until the test lets it go. The project's own folder is read-only in a pod.
GATED_SOURCE = """
import os, time

def fetch(state):
    while not os.path.exists("gate"):
        time.sleep(0.05)
    yield {"n": 1}
"""


@pytest.fixture(scope="module")
def plane():
    if sys.platform != "linux" or os.geteuid() != 0:
        unavailable("a private control plane needs root on Linux")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        os.chmod(folder, 0o755)
        patch.setenv("HOME", folder)
        for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"):
            patch.delenv(name, raising=False)
        path = os.environ["PATH"]  # in which conftest.py has hidden this machine's schedulers
        if not all(shutil.which(name) for name in ("kube-apiserver", "kubectl", "etcd", "ip", "setpriv")):
            unavailable("kube-apiserver, kubectl, etcd, ip or setpriv is not installed")
        with Machine("kubernetes", [TOOLS / "with-kubernetes"], path) as machine:
            script = '"$@" >"$3/kubelet.log" 2>&1 &'
            machine.call("sh", "-c", script, "sh", sys.executable, TOOLS / "kubelet.py", folder)
            yield machine


class Shop(Folder):
    """A project with a namespace, an image and a claim of its own."""

    def __init__(self, root, plane, name):
        super().__init__(root)
        self.plane, self.name = plane, name
        self.claim = plane.home / "claims" / name
        self.claim.mkdir(parents=True)
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        self.model("answer", "SELECT 42 AS n")
        self.configure()

    def configure(self, more="", **settings):
        table = {"image": self.name, "claim": self.name, "namespace": self.name, **settings}
        self.write(
            "ondatra.toml", "[kubernetes]\n" + "".join(f'{k} = "{v}"\n' for k, v in table.items()) + more
        )

    def build(self):
        self.image = self.plane.home / "images" / self.name
        shutil.copytree(
            self.root, self.image, ignore=shutil.ignore_patterns(".env", ".ondatra"), dirs_exist_ok=True
        )

    def kubectl(self, *arguments):
        done = self.plane.call("kubectl", *arguments, "--namespace", self.name)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, kinds):
        return json.loads(self.kubectl("get", kinds, "-o=json"))["items"]

    def ended(self, count):
        def phases():
            return [pod["status"]["phase"] for pod in self.get("pods")]

        wait_until(lambda: sum(phase in ("Succeeded", "Failed") for phase in phases()) >= count, pause=0.5)
        # Kubernetes dates Jobs to the second, and the stand-in can run two of them within one.
        time.sleep(1 - time.time() % 1)

    def command(self, *arguments, **options):
        return self.plane.call(PROGRAM, *arguments, cwd=self.root, **options)

    def status(self, *arguments):
        return json.loads(self.command("schedule", "--json", *arguments).stdout)

    def stored(self, table):
        (warehouse,) = self.claim.glob("*/warehouse.duckdb")
        with duckdb.connect(warehouse, read_only=True) as connection:
            return connection.sql(f"FROM {table}").fetchall()


@pytest.fixture
def shop(plane, tmp_path, request):
    project = Shop(tmp_path / "shop", plane, request.node.name[5:45].replace("_", "-").strip("-"))
    yield project
    project.command("schedule", "remove", "--all")


def test_the_controller_fires_a_pod_that_fills_the_claim(plane, shop):
    shop.write(".env", "GREETING=from-the-laptop\n")
    shop.write("config/greeting.sql", "SET VARIABLE greeting = '${GREETING}';")
    shop.model("answer", "SELECT getvariable('greeting') AS said")
    shop.kubectl("create", "secret", "generic", "shop-env", "--from-literal=GREETING=from-the-secret")
    shop.configure(secret="shop-env")
    shop.build()
    installed = plane.install(shop, "* * * * *")
    assert (installed["status"], installed["healthy"], installed["last_run"]) == ("active", True, None)
    assert "from-the" not in shop.kubectl("get", "cronjobs", "-o=json")

    shop.ended(1)
    found = plane.json(shop, "suspend")
    assert (found["status"], found["last_status"], found["healthy"]) == ("suspended", "ok", True)
    assert shop.stored("answer") == [("from-the-secret",)]
    assert {path.stat().st_uid for path in shop.claim.rglob("*")} == {10001}
    assert "main.answer" in shop.command("logs").stdout
    assert [(one["backend"], one["run_count"]) for one in plane.json(None, "list")] == [("kubernetes", 1)]
    assert not (shop.root / "warehouse.duckdb").exists()


def test_runs_take_turns_and_outlive_a_removal(plane, shop):
    shop.write("models/gated.py", GATED_SOURCE)
    shop.build()
    plane.install(shop)
    assert not plane.json(shop, "run")["queued"]
    wait_until(lambda: shop.status()["running_since"])
    assert plane.json(shop, "run")["queued"]
    wait_until(lambda: len(list(shop.claim.glob("*/locks/*"))) and len(shop.get("pods")) == 2)
    assert plane.json(shop, "remove")["removed"] == ["pipeline"]
    assert shop.get("cronjobs") == []
    assert [job["spec"]["ttlSecondsAfterFinished"] for job in shop.get("jobs")] == [604800] * 2
    (shop.image / "gate").touch()
    shop.ended(2)
    assert shop.stored("gated") == [(1,)]
    (state,) = shop.claim.iterdir()
    history = shop.command("history", "--json", env={"ONDATRA_STATE_DIR": str(state)})
    second, first = json.loads(history.stdout)
    assert (first["trigger"], first["status"], second["status"]) == ("manual", "ok", "ok")
    assert first["finished_at"] <= second["started_at"]


def test_a_pod_that_cannot_start_is_no_failed_run(plane, shop):
    shop.model("broken", "SELECT missing")
    shop.build()
    plane.install(shop)
    for mistake, said in [
        ({"image": "absent"}, "The image absent cannot be pulled"),
        ({"claim": "absent"}, "The pod cannot be placed on a node"),
        ({"secret": "absent"}, 'secret "absent" not found'),
    ]:
        shop.configure(**mistake)
        assert plane.json(shop, "sync")["repaired"] == ["pipeline"]
        plane.schedule(shop, "run")
        found = wait_until(lambda: (now := shop.status())["problems"] and now)
        assert (len(found["problems"]), found["last_run"]) == (1, None)
        assert said in found["problems"][0]
    shop.configure()
    assert "[kubernetes] in ondatra.toml has changed" in shop.status()["problems"][0]
    assert plane.install(shop)["healthy"]
    plane.schedule(shop, "run")
    shop.ended(1)
    (problem,) = shop.status()["problems"]
    assert problem.startswith("The last run failed")
    assert "broken" in problem


def test_a_dropped_firing_hides_no_failure_and_a_crash_shows(plane, shop):
    shop.model("broken", "SELECT missing")
    shop.build()
    installed = plane.install(shop, FAR.replace(" 1 ", " L "), "--timezone", "Asia/Tokyo")
    assert (installed["guard"], shop.get("cronjobs")[0]["spec"]["timeZone"]) == (True, "Asia/Tokyo")
    plane.schedule(shop, "run")
    shop.ended(1)
    shop.kubectl("create", "job", "extra", f"--from=cronjob/{installed['unit']}")
    shop.ended(2)
    assert "dropped a firing" in shop.command("logs", "-n", "1").stdout
    found = shop.status()
    assert (found["run_count"], found["error_count"], found["last_status"]) == (1, 1, "failed")

    shutil.rmtree(shop.image)
    shop.image.mkdir()
    plane.schedule(shop, "run")
    shop.ended(3)
    assert "The pod exited with code 2: error: No project in" in shop.status()["problems"][0]


def test_jobs_follow_the_file_and_edits_show(plane, shop):
    job = f'cron = "{FAR}"\nsql = "SELECT 1"\n'
    names = ["Month_End", "month-end", "x" * 64]
    shop.configure("".join(f"[jobs.{name}]\n{job}" for name in names))
    shop.build()
    unit = plane.install(shop)["unit"]
    assert sorted(one["job"] for one in plane.json(None, "list")) == sorted(["pipeline", *names])
    plane.schedule(shop, "run", "--job", "Month_End")
    shop.ended(1)
    assert [shop.status("--job", name)["last_status"] for name in names[:2]] == ["ok", None]

    shop.configure(f"[jobs.month-end]\n{job}")
    assert "its schedules have changed" in shop.status()["problems"][0]
    assert plane.json(shop, "sync")["removed"] == ["Month_End", "x" * 64]
    shop.kubectl("patch", "cronjob", unit, "--patch", '{"spec": {"schedule": "0 0 30 2 *", "suspend": true}}')
    assert [problem[:21] for problem in shop.status()["problems"]] == [
        "The unit was edited, ",
        "The unit was disabled",
    ]
    assert plane.install(shop)["healthy"]


def test_a_resume_or_a_new_cron_starts_no_run_and_keeps_added_resources(plane, shop):
    unit = plane.install(shop)["unit"]
    limit = {"containers": [{"name": "ondatrasql", "resources": {"limits": {"memory": "2Gi"}}}]}
    patch = {"spec": {"jobTemplate": {"spec": {"template": {"spec": limit}}}}}
    shop.kubectl("patch", "cronjob", unit, "--patch", json.dumps(patch))
    for change in (["resume"], [FAR_TOO]):
        plane.schedule(shop, "suspend")
        long_ago = '{"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}'
        shop.kubectl("patch", "cronjob", unit, "--subresource=status", "--patch", long_ago)
        assert plane.json(shop, *change)["healthy"]
    (cronjob,) = shop.get("cronjobs,jobs")
    assert "lastScheduleTime" not in cronjob["status"]
    assert '"memory": "2Gi"' in json.dumps(cronjob["spec"])


def test_only_this_project_calls_kubectl_and_in_its_own_context(plane, shop, tmp_path):
    original = plane.call("kubectl", "config", "view", "--raw").stdout
    config = tmp_path / "kubeconfig"

    def configure(*settings):
        config.write_text(original)
        for arguments in settings:
            assert plane.call("kubectl", "config", *arguments.split(), env=env).returncode == 0

    env = {"KUBECONFIG": str(config)}
    dead = "--server=https://127.0.0.1:1"  # in the control plane's own network namespace
    configure(f"set-cluster test {dead}")
    assert "cannot be reached" in plane.schedule(shop, FAR, "--backend", "kubernetes", code=1, env=env).stderr
    assert not (shop.root / ".ondatra").exists()

    plane.install(shop)
    before = shop.get("cronjobs")
    for arguments in ([], ["@daily"], ["@daily", "--force", "--backend", "crontab"], ["remove"], ["list"]):
        assert "context 'test' cannot be reached" in plane.schedule(shop, *arguments, code=1, env=env).stderr
    assert shop.get("cronjobs") == before

    configure(f"set-cluster other {dead}", "set-context other --cluster=other", "use-context other")
    assert plane.json(shop, "suspend", env=env)["status"] == "suspended"

    other = Folder(tmp_path / "other")
    spy = write_program(tmp_path / "bin", "kubectl", f"#!/bin/sh\n: >{tmp_path}/called\n")
    for arguments in (["schedule"], ["schedule", "@daily", "--dry-run"], ["logs"]):
        plane.call(PROGRAM, *arguments, cwd=other.root, env={"PATH": str(spy)})
    assert not (tmp_path / "called").exists()


def test_a_refused_manifest_changes_nothing(plane, shop):
    shop.configure(namespace="absent")
    assert '"absent" not found' in plane.schedule(shop, FAR, "--backend", "kubernetes", code=1).stderr
    assert plane.json(None, "list") == []
    assert not (shop.root / ".ondatra/project-id").exists()


@pytest.mark.usefixtures("cluster_settings")
def test_the_controller_reads_each_real_schedule_as_cronsim_does(plane, shop, tmp_path):
    """Each CronJob is told that it missed one slot, so it makes a Job that is named for that slot."""
    crons = [*real_expressions(), *CASES]
    began = datetime.now(UTC)
    items, latest = [], []
    for number, cron in enumerate(crons):
        item = yaml.safe_load(files("kubernetes", cron)[0].content)
        item["metadata"]["name"] = f"c{number}"
        item["spec"]["jobTemplate"]["spec"]["suspend"] = True  # no pod
        past = CronSim(cron, began, reverse=True)
        latest.append(next(past))
        items.append(item | {"status": {"lastScheduleTime": f"{next(past):%FT%TZ}"}})
    (tmp_path / "all.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    shop.kubectl("create", "-f", tmp_path / "all.json")
    # A `replace` is refused if the controller writes in the middle of it, as it may at the top of a minute.
    how = ("--server-side", "--force-conflicts", "--subresource=status")
    shop.kubectl("apply", *how, "-f", tmp_path / "all.json")

    def made():
        names = shop.kubectl("get", "jobs", "-o=name").replace("job.batch/c", "").split()
        found = dict(map(int, name.split("-")) for name in names)
        return len(found) == len(crons) and found

    for number, minutes in wait_until(made, pause=3).items():
        slot = datetime.fromtimestamp(minutes * 60, UTC)
        assert slot >= latest[number], crons[number]
        assert next(CronSim(crons[number], slot - timedelta(seconds=1))) == slot, crons[number]
