"""Says what an alert is about: as JSON for programs, and as text for people."""

import re
import socket
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.outcome import FAILED, MAX_ERROR_CHARACTERS, Outcome, Problem, Start, shortened
from ondatra_sched.runs.report import CHECK, STALE

Details = dict[str, Any]

RECOVERED = "recovered"
TEST = "test"

_LONGEST_PROBLEM = 1000
_MOST_NAMES = 20


def describe(
    layout: Layout,
    start: Start,
    outcome: Outcome,
    problems: Mapping[Problem, str],
    told: Collection[Problem] = (),
) -> Details:
    """`problems` are all that are open now, and `told` those that the channel knew of."""
    new = [problem for problem in problems if problem not in told]
    ongoing = [problem for problem in problems if problem in told]
    texts = (_summary(problem, problems[problem]) for problem in (*new, *ongoing) if problems[problem])

    def models(kind: str) -> list[str]:
        return list(dict.fromkeys(model for its_kind, model, _ in problems if model and its_kind == kind))

    return {
        "event": FAILED if problems else RECOVERED,
        "project": layout.name,
        "path": layout.root,
        "host": socket.gethostname(),
        "job": start.job,
        "trigger": start.trigger,
        "status": outcome.status,
        "started_at": datetime.fromtimestamp(start.at).astimezone().isoformat(timespec="seconds"),
        "finished_at": datetime.fromtimestamp(outcome.at).astimezone().isoformat(timespec="seconds"),
        "attempt": start.attempt,
        "error": shortened("\n".join(texts), MAX_ERROR_CHARACTERS) or None,
        "failed_models": models(FAILED),
        "stale_models": models(STALE),
        "alerting_models": models(CHECK),
        "new": _names(new, start.job),
        "ongoing": _names(ongoing, start.job),
        "recovered": _names((problem for problem in told if problem not in problems), start.job),
    }


def title_of(details: Details) -> str:
    if details["event"] == TEST:
        verdict = "tests its alerts"
    elif details["event"] == RECOVERED:
        verdict = "has recovered"
    elif details.get("new") == []:
        verdict = "has partly recovered"
    elif details["status"] != "ok":
        verdict = "failed"
    else:
        verdict = "has stale data" if details["stale_models"] else "has a failing check"
    return f"{details['project']}: {details['job']} {verdict} on {details['host']}"


def body_of(details: Details) -> str:
    """Return the names first, since a service may cut the end off."""
    lines = []
    for field, heading in (("new", "New"), ("recovered", "Recovered"), ("ongoing", "Still wrong")):
        if names := details.get(field):  # an alert that format 1 queued has none
            more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
            lines.append(f"{heading}: {', '.join(names[:_MOST_NAMES])}{more}")
    return "\n".join(filter(None, (*lines, details["error"]))) or "Alerts will come this way."


def cut_short(details: Details) -> Details:
    """Return the least that is worth sending, for a service that has refused the whole."""
    short = {key: value[:3] if isinstance(value, list) else value for key, value in details.items()}
    return {**short, "error": details["error"] and "See `ondatrasql logs` for the rest."}


def _summary(problem: Problem, text: str) -> str:
    """Indented lines hold rows of data, or a traceback. They stay in the log."""
    text = shortened(re.sub(r":?(\n[ \t].*)+", "", text), _LONGEST_PROBLEM)
    return f"{problem[1]}: {text}" if problem[1] else text


def _names(problems: Iterable[Problem], job: str) -> list[str]:
    remarks = {FAILED: "", STALE: " (@fresh)", CHECK: " (@alert: {})"}
    names = ((model or job) + remarks[kind].format(shortened(label, 80)) for kind, model, label in problems)
    return list(dict.fromkeys(names))
