"""Says how a run began, and how it ended. On the idle path, so these are plain classes."""

import time

from ondatra_sched.project.secrets import Secrets
from ondatra_sched.runs import report
from ondatra_sched.runs.report import ModelResult

# What started a run.
SCHEDULE = "schedule"
MANUAL = "manual"
QUEUED = "queued"

OK = "ok"
FAILED = "failed"
RUNNING = "running"
INTERRUPTED = "interrupted"
TIMEOUT = "timeout"
ERRORS = (FAILED, INTERRUPTED, TIMEOUT)

KILLED = "The run was killed, or the machine stopped."
MAX_ERROR_CHARACTERS = 8000

# What an alert is about: a kind (FAILED, or a signal's), a model or "" for the run, and a label.
Problem = tuple[str, str, str]


class Start:
    """`whole` is false for a run of selected models; `attempt` counts from 1."""

    def __init__(self, job: str, trigger: str, *, by_os: bool, whole: bool = True, attempt: int = 1) -> None:
        self.job = job
        self.trigger = trigger
        self.by_os = by_os
        self.whole = whole
        self.attempt = attempt
        self.at = time.time()


class Outcome:
    def __init__(self, status: str, error: "str | None" = None) -> None:
        self.status = status
        self.error = error and shortened(error, MAX_ERROR_CHARACTERS)
        self.exit_code = 0 if status == OK else 1
        self.at = time.time()
        self.models: list[ModelResult] = []
        self.is_complete = status == OK  # it got to its end, though models may have failed
        self.details: dict[str, object] = {}  # what a named job adds to the JSON
        self.release: str | None = None
        self.commit: str | None = None

    @classmethod
    def of_models(cls, models: "list[ModelResult]") -> "Outcome":
        errors = [f"{model.name}: {model.reason}" for model in models if model.action == report.FAILED]
        outcome = cls(FAILED, "\n".join(errors)) if errors else cls(OK)
        outcome.models, outcome.is_complete = models, True
        return outcome

    def redact(self, secrets: Secrets) -> "Outcome":
        """Remove the secrets. The history, alerts and JSON are all made from the outcome after this."""
        self.error, self.details = secrets.redact((self.error, self.details))
        for model in self.models:
            model.reason, model.warnings = secrets.redact((model.reason, model.warnings))
            if model.signals:
                model.signals = report.redact_signals(model.signals, secrets.redact)
        return self

    def is_idle(self) -> bool:
        return self.status == OK and not self.details and all(m.action == report.SKIP for m in self.models)

    def problems(self) -> "dict[Problem, str]":
        """Return all that is wrong at the end of the run, each with its text."""
        found = {} if self.is_complete else {(FAILED, "", self.status): self.error or ""}
        for model in self.models:
            if model.action == report.FAILED:
                found[FAILED, model.name, ""] = model.reason
            for kind, label, text, since in model.signals:
                if since <= self.at:
                    found[kind, model.name, label] = text
        return found

    def as_json(self) -> "dict[str, object]":
        models = [model.as_json() for model in self.models]
        release = {"release": self.release, "commit": self.commit}
        return {"status": self.status, "models": models, "error": self.error, **release, **self.details}


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
