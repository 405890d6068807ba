"""Installs CronJobs with kubectl."""

import json
import re
from collections.abc import Sequence
from datetime import UTC
from importlib.resources import files as package_files
from zlib import crc32

from ondatra_sched.cron.expression import Cron
from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.portable import portable_fields
from ondatra_sched.cron.superset import meets_clock_changes
from ondatra_sched.cron.upcoming import upcoming
from ondatra_sched.cron.zone import Zone, changes_ahead
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.settings import Kubernetes as KubernetesSettings
from ondatra_sched.schedule.argv import HANDOVER
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.kubernetes import places, summary
from ondatra_sched.schedule.kubernetes.cluster import CHECK_RIGHTS, Cluster, Json, choose_cluster
from ondatra_sched.schedule.kubernetes.pods import Launch, PodLog, PodRuns, launches_of
from ondatra_sched.schedule.memory import inode_of
from ondatra_sched.schedule.run_state import RunState
from ondatra_sched.schedule.unit import NAME_PATTERN, Entry, File, Unit, read_record
from ondatra_sched.schedule.zones import UNNAMED, named_zone

_MAX_NAME = 52  # the controller adds 11 characters for each Job
_ORPHAN_SECONDS = 7 * 86400  # for which a Job that has ended outlasts its CronJob
_CHECKED = ("schedule", "timeZone", "concurrencyPolicy", "image", "command", "args")
_UTC = Zone("UTC", UTC)


class Kubernetes(Backend):
    name = "kubernetes"

    def __init__(self, zone: Zone, now: float, layout: Layout | None) -> None:
        super().__init__(zone, now, layout)
        self._homes: dict[str, Cluster] = {}  # where each project that was read has its CronJobs
        self._objects: dict[str, list[Json]] = {}
        self._chosen: Cluster | None = None
        self._has_begun = False  # to change the cluster

    def label(self, unit: Unit) -> str:
        """Return a name that Kubernetes allows: short, with no capital and no underscore."""
        name = re.sub(r"[^a-z0-9-]", "-", unit.name.lower())[:_MAX_NAME].rstrip("-")
        return name if name == unit.name else f"{name[: _MAX_NAME - 9]}-{crc32(unit.name.encode()):08x}"

    def program(self) -> tuple[str, ...]:
        return ("ondatrasql",)

    def zone_of(self, unit: Unit) -> Zone:
        """Return the unit's zone, or else the one that the machine had at install."""
        name = unit.timezone or unit.zone
        return _UTC if name in ("", UNNAMED) else named_zone(name)

    def clock_for(self, cron: Cron, zone: Zone) -> Zone:
        """Return UTC for a time that the zone skips or repeats, which Kubernetes would lose or run twice."""
        return _UTC if cron.is_fixed_time and meets_clock_changes(cron, zone, self.year) else zone

    def digest(self, unit: Unit) -> int:
        settings = read_settings(unit.root)
        return crc32(repr((settings.image, settings.claim, settings.secret)).encode())

    def why_outdated(self, unit: Unit) -> str:
        try:
            is_current = unit.clock == self.digest(unit)
        except OndatraError:  # the CronJob goes on as it is
            return ""
        return "" if is_current else f"[kubernetes] in {SETTINGS_FILE} has changed since the install."

    def files(self, unit: Unit, record: str) -> tuple[File, ...]:
        from ondatra_sched.schedule.render import render

        is_unnamed = not unit.timezone and unit.zone == self.zone.name == UNNAMED
        if is_unnamed and (self.zone.offset(self.now) or changes_ahead(self.zone, self.year)):
            raise OndatraError(
                "Kubernetes needs the name of a time zone, and this machine does not name its own.",
                f'Add a line such as timezone = "Europe/Paris" at the top of {SETTINGS_FILE}.',
                WRONG_USAGE,
            )
        settings, timing = read_settings(unit.root), self.timing(unit)
        home = self._homes.get(unit.project_id)
        command, *args = unit._replace(root=".", inode=0).argv(self.name, timing.guard)
        content = render(
            "kubernetes/cronjob.yaml",
            unit=unit,
            name=self.label(unit),
            namespace=home.namespace if home else settings.namespace,
            record=record,
            schedule=portable_fields(timing.cron),
            zone=timing.clock.name,
            settings=settings,
            command=[command],
            args=args,
            summary_variable=summary.VARIABLE,
        )
        return (File(f"{self.label(unit)}.yaml", content),)

    def checked_text(self, files: Sequence[File]) -> str:
        """Return the values that decide when and what it runs. The template has each on a line, as JSON."""
        lines = dict(re.findall(r"^ +(\w+): (.*)$", files[0].content, re.MULTILINE))
        return repr([json.loads(lines[key]) for key in _CHECKED])

    def prepare(self) -> None:
        if self.layout and not self._homes and not self._chosen:
            self._chosen = choose_cluster(read_settings(self.layout.root))
            self._chosen.probe()

    def read(self, project_id: str = "") -> list[Entry]:
        self.read_errors = []
        if self._chosen and project_id and project_id not in places.known_ids():
            return self._read_from(self._chosen, project_id)  # a colleague may have installed it
        entries = []
        for known in places.known_ids():
            if project_id in ("", known):
                try:
                    entries += self._read_project(known, is_named=bool(project_id))
                except OndatraError as error:
                    self.read_errors.append(error)
        return entries

    def apply(self, put: Sequence[Entry], drop: Sequence[Unit]) -> None:
        if self.is_restoring and not self._has_begun:
            return
        units = [*(entry.unit for entry in put), *drop]
        project_id = units[0].project_id
        cluster = self._homes.get(project_id) or self._chosen
        assert cluster
        manifests = "---\n".join(entry.files[0].content for entry in put)
        if put and not self.is_restoring:  # a refusal comes before any change
            self._change(cluster, "apply", "--dry-run=server", "-f", "-", feed=manifests)
        self._has_begun = True
        if put:
            places.keep(project_id, places.Place(*cluster, units[0].root))
        self._objects[project_id] = cluster.objects(project_id)
        for unit in units:  # a pod that cannot start holds back every later one, and has the old settings
            for launch in launches_of(self._objects[project_id], self.label(unit)):
                if launch.obstacle(self.now):
                    self._change(cluster, "delete", "job", launch.name, "--ignore-not-found", "--wait=false")
        for unit in drop:
            self._delete(cluster, unit)
        for entry in put:
            self._forget_missed_slots(cluster, entry)
        if put:
            self._change(cluster, "apply", "-f", "-", feed=manifests)
        elif self._cronjobs(project_id).keys() <= set(map(self.label, drop)):
            places.forget(project_id)

    def start(self, unit: Unit) -> None:
        cronjob = self._cronjobs(unit.project_id)[self.label(unit)]
        job = cronjob["spec"]["jobTemplate"]
        _container(cronjob).setdefault("env", []).append({"name": HANDOVER, "value": "manual 1"})
        owner = {"apiVersion": "batch/v1", "kind": "CronJob", "controller": True}
        owner |= {key: cronjob["metadata"][key] for key in ("name", "uid")}
        job["metadata"] |= {"generateName": f"{self.label(unit)}-run-", "ownerReferences": [owner]}
        manifest = json.dumps({"apiVersion": "batch/v1", "kind": "Job", **job})
        self._change(self._homes[unit.project_id], "create", "-f", "-", feed=manifest)

    def runs(self, unit: Unit, home: Layout | None) -> RunState:
        launches = launches_of(self._objects[unit.project_id], self.label(unit))
        return PodRuns(unit.job, [one for one in launches if not self._was_dropped(unit, one)], self.now)

    def log(self, unit: Unit) -> PodLog:
        return PodLog(self._homes[unit.project_id], unit.project_id, self.label(unit))

    def overrides(self, unit: Unit) -> list[str]:
        try:
            settings = read_settings(unit.root)
        except OndatraError:
            return []
        home = self._homes[unit.project_id]
        if (settings.context or home.context, settings.namespace or home.namespace) == home:
            return []
        return [
            f"The schedule is in the namespace {home.namespace} of the context {home.context}, and "
            f"{SETTINGS_FILE} names another. "
            "To move it, run `ondatrasql schedule remove --all` and install again."
        ]

    def finish_install(self, root: str) -> list[str]:
        settings = read_settings(root)
        dockerfile = package_files("ondatra_sched.templates") / "kubernetes" / "Dockerfile"
        notes = [
            f"Pods run the project as the image {settings.image} holds it. "
            f"A Dockerfile for it is at {dockerfile}."
        ]
        if not settings.secret:
            notes.append(
                "Pods do not see .env. Put its variables in a Secret, and set `secret` under [kubernetes]."
            )
        return notes

    def _was_dropped(self, unit: Unit, launch: Launch) -> bool:
        """Return whether a Job that has lost its pod, and so its summary, was no slot and so no run."""
        minute = launch.name.removeprefix(f"{self.label(unit)}-")  # the controller names it for its firing
        if launch.pod or launch.phase != "Succeeded" or not minute.isdecimal() or not unit.cron:
            return False
        fired = int(minute) * 60
        return (
            fired > unit.since
            and next(upcoming(parse_cron(unit.cron), fired - 1, self.zone_of(unit))) != fired
        )

    def _read_project(self, project_id: str, *, is_named: bool) -> list[Entry]:
        place = places.recall(project_id)
        if not is_named and self.layout and place.root != self.layout.root:
            return []
        cluster = Cluster(place.context, place.namespace)
        cluster.probe(f" If that cluster is gone for good, delete {places.path_of(project_id)}.")
        entries = self._read_from(cluster, project_id)
        # The record has the folder of whoever wrote it last, which may be on a colleague's machine.
        for index, entry in enumerate(entries):
            if entry.unit.root:
                unit = entry.unit._replace(root=place.root, inode=inode_of(place.root) or entry.unit.inode)
                entries[index] = entry._replace(unit=unit)
        return entries

    def _read_from(self, cluster: Cluster, project_id: str) -> list[Entry]:
        self._objects[project_id] = cluster.objects(project_id)
        entries = []
        for cronjob in self._cronjobs(project_id).values():
            notes, values = cronjob["metadata"].get("annotations", {}), cronjob["spec"] | _container(cronjob)
            if name := re.fullmatch(f"ondatrasql-{NAME_PATTERN}", notes.get("ondatra/name", "")):
                checked = repr([values.get(key) for key in _CHECKED])
                unit, edited = read_record(name, notes.get("ondatra/record", ""), checked)
                entries.append(Entry(self.name, unit, (), not values.get("suspend"), edited))
                self._homes[project_id] = cluster
        return entries

    def _cronjobs(self, project_id: str) -> dict[str, Json]:
        return {
            item["metadata"]["name"]: item for item in self._objects[project_id] if item["kind"] == "CronJob"
        }

    def _delete(self, cluster: Cluster, unit: Unit) -> None:
        """Delete the CronJob and not its Jobs, so that a run in progress finishes. They expire later."""
        label = self.label(unit)
        self._change(cluster, "delete", "cronjob", label, "--cascade=orphan", "--ignore-not-found")
        if names := [launch.name for launch in launches_of(cluster.objects(unit.project_id), label)]:
            patch = json.dumps({"spec": {"ttlSecondsAfterFinished": _ORPHAN_SECONDS}})
            cluster.kubectl(
                "patch", "jobs", *names, f"--patch={patch}"
            )  # it fails for one that has just expired

    def _forget_missed_slots(self, cluster: Cluster, entry: Entry) -> None:
        """Make the CronJob anew where it would fire at once, for a slot before a resume or of a new cron."""
        old = self._cronjobs(entry.unit.project_id).get(self.label(entry.unit))
        if not old or not entry.active:
            return
        times = repr([old["spec"].get(key) for key in _CHECKED[:2]]).removesuffix("]")
        if old["spec"].get("suspend") or not self.checked_text(entry.files).startswith(times):
            self._delete(cluster, entry.unit)
            # It is made from the old one, which may have been given resources or a service account.
            metadata = {key: old["metadata"].get(key) for key in ("name", "labels", "annotations")}
            copy = {**old, "metadata": metadata, "spec": old["spec"] | {"suspend": True}, "status": {}}
            # Without --raw, kubectl would take those for ours, and the next apply would remove them.
            url = f"/apis/batch/v1/namespaces/{cluster.namespace}/cronjobs"
            self._change(cluster, "create", f"--raw={url}", "-f", "-", feed=json.dumps(copy))

    def _change(self, cluster: Cluster, *arguments: str, feed: str = "") -> None:
        self.require_success(cluster.kubectl(*arguments, feed=feed), CHECK_RIGHTS)


def read_settings(root: str) -> KubernetesSettings:
    settings = load_settings(Layout(root), PIPELINE).kubernetes
    if not settings:
        raise OndatraError(
            f"{SETTINGS_FILE} has no [kubernetes] table, which names the image and the volume.",
            'Add [kubernetes], with lines such as image = "example.org/shop:1" and claim = "shop".',
            WRONG_USAGE,
        )
    return settings


def _container(cronjob: Json) -> Json:
    containers: list[Json] = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    return next((found for found in containers if found["name"] == "ondatrasql"), containers[0])
