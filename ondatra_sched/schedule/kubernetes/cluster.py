"""Runs kubectl in one context and namespace."""

import json
from typing import Any, NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.settings import Kubernetes
from ondatra_sched.schedule.programs import Reply, call

Json = dict[str, Any]

PROJECT_LABEL = "ondatra/project"
UNIT_LABEL = "ondatra/unit"
CHECK_RIGHTS = "Check that the namespace exists, and that this user may edit CronJobs and Jobs in it."
_PROBE_SECONDS = 5


class Cluster(NamedTuple):
    context: str
    namespace: str

    def kubectl(self, *arguments: str, feed: str = "") -> Reply:
        return call(
            ["kubectl", *arguments, f"--context={self.context}", f"--namespace={self.namespace}"], feed=feed
        )

    def probe(self, fix: str = "") -> None:
        """Raise unless the cluster answers. Any other command would try for minutes to list its APIs."""
        reply = self.kubectl("get", "--raw=/version", f"--request-timeout={_PROBE_SECONDS}s")
        if reply.code:
            cause = reply.stderr.rpartition("\n")[2].rstrip(".?")
            raise OndatraError(
                f"The cluster of the context {self.context!r} cannot be reached: {cause}.",
                f"Nothing was changed. Try `kubectl --context {self.context} version`.{fix}",
            )

    def objects(self, project_id: str) -> list[Json]:
        """Return the project's CronJobs, Jobs and Pods, oldest first, but for those being deleted."""
        reply = self.kubectl(
            "get", "cronjobs,jobs,pods", f"--selector={PROJECT_LABEL}={project_id}", "-o=json"
        )
        if reply.code:
            raise reply.error("Check that this user may list CronJobs, Jobs and Pods in the namespace.")
        items = [
            item for item in json.loads(reply.text)["items"] if "deletionTimestamp" not in item["metadata"]
        ]
        return sorted(items, key=lambda item: item["metadata"]["creationTimestamp"])


def choose_cluster(settings: Kubernetes) -> Cluster:
    """Return the cluster that the settings name. What they leave out comes from kubectl's configuration."""
    named = [f"--context={settings.context}"] if settings.context else []
    reply = call(["kubectl", "config", "view", "--minify", "-o=json", *named])
    if reply.code:
        raise reply.error("Install kubectl, and set `context` under [kubernetes] to one of its contexts.")
    context = json.loads(reply.text)["contexts"][0]
    return Cluster(context["name"], settings.namespace or context["context"].get("namespace") or "default")
