"""Turns the JSON results of `schedule` and its subcommands into text."""

import sys
from datetime import datetime
from typing import Any

from ondatra_sched.cron.zone import Zone
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runs.transcript import duration
from ondatra_sched.schedule.zones import named_zone, shell_zone, system_zone

Json = dict[str, Any]

_BARS = "▁▂▃▄▅▆▇█"


def status(found: Json) -> str:
    last = "never"
    if found["last_run"]:
        seconds = found["recent_runs"][0]["seconds"]
        took = "" if seconds is None else f", {duration(seconds)}"
        last = f"{_time(found['last_run'], found)}  ({found['last_status']}{took})"
    rows = [
        ("Backend", found["backend"]),
        ("Unit", found["unit"]),
        ("Cron", f"{found['cron']}  ({found['description']})" if found["description"] else "unknown"),
        *_zone_and_guard(found, system_zone()),
        ("Status", found["status"]),
        ("Last run", last),
        ("Next run", _time(found["next_run"], found) if found["next_run"] else "none"),
    ]
    if found["running_since"]:
        rows.append(("Running", f"since {_time(found['running_since'], found)}"))
    if found["recent_runs"] and sys.stdout.isatty():
        rows += _strip(found["recent_runs"][::-1])
    rows += [("Waiting", f"{path} is edited, and not released") for path in found["pending"]]
    rows += [("Problem", problem) for problem in found["problems"]]
    return "\n".join([f"Schedule for {_subject(found)}", *_block(rows)])


def dry_run(found: Json) -> str:
    runs = [_time(run, found, shell_zone()) for run in found["next_runs"]]
    rows = [("Backend", found["backend"]), ("Cron", f"{found['cron']}  ({found['description']})")]
    rows += _zone_and_guard(found, shell_zone())
    rows += zip(["Next runs", *[""] * len(runs)], runs, strict=False)
    files = [f"\n--- {file['path']}\n{file['content'].rstrip()}" for file in found["files"]]
    return "\n".join(["Dry run: nothing was written", *_block(rows), *files])


def absent(project: str, job: str, advice: list[str]) -> str:
    return "\n".join([f"No schedule for {_subject({'project': project, 'job': job})}", *advice])


def removed(found: Json) -> str:
    jobs = found["removed"] or [PIPELINE]
    lines = [f"Removed schedule for {_subject({**found, 'job': job})}" for job in jobs]
    if found["remaining"]:
        lines.append(f"Still scheduled: {', '.join(found['remaining'])}. --all removes everything.")
    return "\n".join(lines)


def suspended(found: Json) -> str:
    return f"Suspended schedule for {_subject(found)}"


def resumed(found: Json) -> str:
    return f"Resumed schedule for {_subject(found)}; the next run is at {_time(found['next_run'], found)}"


def started(found: Json) -> str:
    job = "" if found["job"] == PIPELINE else f" --job {found['job']}"
    what = "Queued a run, after the one in progress," if found["queued"] else "Started a run"
    return f"{what} for {_subject(found)}. Follow it with `ondatrasql logs -f{job}`."


def synced(found: Json) -> str:
    verbs = {"added": "add", "rescheduled": "reschedule", "repaired": "repair", "removed": "remove"}
    lines = []
    for what, verb in verbs.items():
        for job in found[what]:
            remark = " (suspended)" if job in found["suspended"] else ""
            lines.append(f"{f'Would {verb}' if found['dry_run'] else what.capitalize()} {job}{remark}")
    if not lines:
        lines.append("Nothing to change: the installed jobs match ondatra.toml")
    for job in found["kept_removed"]:
        lines.append(f"Left {job} removed; `ondatrasql schedule resume --job {job}` brings it back")
    return "\n".join(lines)


def listing(schedules: list[Json]) -> str:
    from ondatra_sched.cli.tables import table

    if not schedules:
        return "No schedules."
    rows = [
        (
            found["project_id"],
            found["job"],
            found["cron"] or "?",
            found["status"],
            "project gone" if found["project_gone"] else "ok" if found["healthy"] else "unhealthy",
            _time(found["next_run"], found) if found["next_run"] else "",
            found["path"] or "?",
        )
        for found in schedules
    ]
    problems = [
        f"{found['project_id']} {found['job']}: {p}" for found in schedules for p in found["problems"]
    ]
    shown = table(("ID", "JOB", "CRON", "STATUS", "HEALTH", "NEXT RUN", "PROJECT"), rows, set())
    return "\n".join([shown, *([""] if problems else []), *problems])


def _strip(runs: list[Json]) -> list[tuple[str, str]]:
    """Draw the recent runs, oldest first: a mark for each outcome, over a bar for each duration."""
    seconds = [run["seconds"] or 0 for run in runs]
    longest = max(seconds) or 1
    good, bad, bars = (
        ("✓", "✗", _BARS) if sys.stdout.encoding.lower().startswith("utf") else (".", "x", "_.:-=+*#")
    )
    marks = "".join(good if run["status"] == "ok" else bad for run in runs)
    heights = "".join(bars[round(max(taken, 0) / longest * (len(bars) - 1))] for taken in seconds)
    return [
        ("Recent", f"{marks}  {marks.count(good)} of {len(runs)} ok, newest last"),
        ("", f"{heights}  {duration(min(seconds))} to {duration(max(seconds))}"),
    ]


def _block(rows: list[tuple[str, str]]) -> list[str]:
    labels = [label and f"{label}:" for label, _ in rows]
    width = max(map(len, labels))
    return [f"  {label:<{width}} {value}" for label, (_, value) in zip(labels, rows, strict=True)]


def _subject(found: Json) -> str:
    project = f'"{found["project"]}"'
    return project if found["job"] == PIPELINE else f'job "{found["job"]}" of {project}'


def _zone_and_guard(found: Json, local: Zone) -> list[tuple[str, str]]:
    rows = [("Zone", found["timezone"])] if found["timezone"] != local.name else []
    guard = f"at work: {found['backend']} also fires at some other times, and the tick drops those"
    return rows + [("Guard", guard)] * found["guard"]


def _time(iso: str, found: Json, local: Zone | None = None) -> str:
    """Show an instant in the zone of the schedule `found`."""
    zone = local or system_zone()
    if found["description"] and found["timezone"] != zone.name:
        zone = named_zone(found["timezone"])
    return f"{zone.moment(datetime.fromisoformat(iso).timestamp()):%a %Y-%m-%d %H:%M:%S %Z}"
