"""Reads a job's runs from its Jobs and Pods, and tells a pod that cannot start from a run that failed."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ondatra_sched.runs.history.reader import RECENT_RUNS, JobHistory, Run
from ondatra_sched.runs.outcome import ERRORS, FAILED, OK, RUNNING
from ondatra_sched.runs.transcript import duration
from ondatra_sched.schedule.kubernetes.cluster import UNIT_LABEL, Cluster, Json
from ondatra_sched.schedule.kubernetes.summary import Summary, make_run, read_summary
from ondatra_sched.schedule.run_state import RunState

_LONGEST_START_SECONDS = 300
_POLL_SECONDS = 2
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_NO_CONTAINER = ("CreateContainerConfigError", "CreateContainerError")


class Launch(NamedTuple):
    """Holds one Job, and its newest Pod if it has any."""

    job: Json
    pod: Json

    @property
    def name(self) -> str:
        return str(self.job["metadata"]["name"])

    @property
    def phase(self) -> str:
        """Return Pending, Running, Succeeded or Failed. A Job that has ended may have lost its pod."""
        for kind, phase in (("Complete", "Succeeded"), ("Failed", "Failed")):
            if _condition(self.job, kind).get("status") == "True":
                return phase
        return str(self.pod.get("status", {}).get("phase", "Pending"))

    def state(self, kind: str) -> Json:
        """Return the container's state if it is of this kind: waiting, running or terminated."""
        containers = self.pod.get("status", {}).get("containerStatuses", [])
        ours = (found.get("state", {}) for found in containers if found["name"] == "ondatrasql")
        return next((state[kind] for state in ours if state.get(kind)), {})

    @property
    def began(self) -> float:
        state = self.state("running") or self.state("terminated")
        created = _instant(self.job["metadata"]["creationTimestamp"])
        return max(_instant(state.get("startedAt")), created)

    @property
    def ended(self) -> float:
        return max(_instant(self.state("terminated").get("finishedAt")), self.began)

    def failure(self) -> str:
        state, pod = self.state("terminated"), self.pod.get("status", {})
        if state.get("reason") == "OOMKilled":
            return "The pod ran out of memory"
        if pod.get("message") or not state:
            return _in_one_line(
                pod.get("message") or _condition(self.job, "Failed").get("message", "The pod failed")
            )
        message = "" if read_summary(state.get("message", ""), "") else state.get("message", "")
        said = _in_one_line(" ".join(message.splitlines()[-2:]))
        return f"The pod exited with code {state.get('exitCode')}" + (f": {said}" if said else "")

    def obstacle(self, now: float) -> str:
        """Return why the pod does not start, with the fix, or "" if nothing is known to hold it back."""
        if self.phase != "Pending":
            return ""
        waiting, placed = self.state("waiting"), _condition(self.pod, "PodScheduled")
        said = _in_one_line(waiting.get("message") or placed.get("message") or waiting.get("reason", ""))
        if waiting.get("reason") in _NO_IMAGE:
            return (
                f"The image {self.pod['spec']['containers'][0]['image']} cannot be pulled, "
                f"so no run has begun: {said}. Push it, or mend `image` and run `ondatrasql schedule sync`."
            )
        if waiting.get("reason") in _NO_CONTAINER:
            return (
                f"The pod cannot be set up, so no run has begun: {said}. Check `secret` under [kubernetes]."
            )
        if placed.get("status") == "False":
            return (
                f"The pod cannot be placed on a node, so no run has begun: {said}. "
                "Check that the claim exists, and that a node has room."
            )
        if now - self.began > _LONGEST_START_SECONDS:
            waited = duration(now - self.began)
            return f"No pod has started for {waited}. See `kubectl describe job {self.name}`."
        return ""


def launches_of(objects: Sequence[Json], unit_label: str) -> list[Launch]:
    ours = [item for item in objects if item["metadata"]["labels"].get(UNIT_LABEL) == unit_label]
    pods = {item["metadata"]["labels"].get("job-name"): item for item in ours if item["kind"] == "Pod"}
    return [Launch(item, pods.get(item["metadata"]["name"], {})) for item in ours if item["kind"] == "Job"]


class PodRuns(RunState):
    def __init__(self, job: str, launches: Sequence[Launch], now: float) -> None:
        super().__init__(None, job, now)
        self._launches = launches

    def history(self) -> JobHistory:
        running = (
            make_run(self.job, RUNNING, one.began, None) for one in self._launches if one.phase == "Running"
        )
        return self._ended.history._replace(running=next(running, None))

    def problems(self) -> list[str]:
        return [
            *dict.fromkeys(filter(None, (one.obstacle(self.now) for one in self._launches))),
            *self._ended.problems,
        ]

    def is_waiting(self) -> bool:
        return any(one.phase == "Pending" for one in self._launches)

    def how_to_stop(self, run: Run) -> str:
        name = next(one.name for one in self._launches if one.phase == "Running")
        return f"end it with `kubectl delete job {name}`"

    @cached_property
    def _ended(self) -> Summary:
        """Return the newest summary, with a run added for each later pod that left none."""
        found = Summary(JobHistory(), [])
        ended = (one for one in self._launches if one.phase in ("Succeeded", "Failed"))
        for one in sorted(ended, key=lambda one: one.ended):
            has_failed = one.phase == "Failed"
            summary = read_summary(one.state("terminated").get("message", ""), self.job)
            found = summary or found
            history = found.history
            # A pod may fail before it can record a run, as on a full volume.
            if not summary or (has_failed and not (history.last_run and history.last_run.status in ERRORS)):
                run = make_run(self.job, FAILED if has_failed else OK, one.began, one.ended, one.failure())
                recent = (run, *history.recent)[:RECENT_RUNS]
                counts = history.run_count + 1, history.error_count + has_failed
                found = found._replace(history=JobHistory(*counts, run, None, recent))
        return found


class PodLog:
    """Reads what the pods that the cluster still keeps have printed."""

    def __init__(self, cluster: Cluster, project_id: str, unit_label: str) -> None:
        self._cluster = cluster
        self._project_id = project_id
        self._unit_label = unit_label
        self._shown: dict[str, int] = {}  # lines, by pod
        self._done: set[str] = set()

    def tail(self, count: int) -> list[str]:
        lines: list[str] = []
        for launch in reversed(self._started()):
            if len(lines) < count or launch.phase == "Running":
                lines[:0] = self._news(launch)
            else:
                self._done.add(launch.name)
        return lines[max(len(lines) - count, 0) :]

    def follow(self) -> Iterator[str]:
        while True:
            for launch in self._started():
                yield from self._news(launch)
            time.sleep(_POLL_SECONDS)

    def _started(self) -> list[Launch]:
        launches = launches_of(self._cluster.objects(self._project_id), self._unit_label)
        return [one for one in launches if one.pod and one.phase != "Pending" and one.name not in self._done]

    def _news(self, launch: Launch) -> list[str]:
        pod = launch.pod["metadata"]["name"]
        reply = self._cluster.kubectl("logs", pod, "--container=ondatrasql")
        if reply.code:  # its node may have gone, and the other pods' lines are still worth having
            self._done.add(launch.name)
            return [f"The log of the pod {pod} cannot be read: {_in_one_line(reply.stderr)}."]
        lines = reply.output.decode(errors="replace").split("\n")[:-1]
        shown, self._shown[pod] = self._shown.get(pod, 0), len(lines)
        if launch.phase != "Running":
            self._done.add(launch.name)
        return lines[shown:]


def _condition(item: Json, kind: str) -> Json:
    return next(
        (found for found in item.get("status", {}).get("conditions", []) if found["type"] == kind), {}
    )


def _instant(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0.0


def _in_one_line(text: str) -> str:
    return " ".join(text.split()).rstrip(".")
