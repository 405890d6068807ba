"""Reads and checks `ondatra.toml`."""

import re

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.project.durations import DURATION_HINT, seconds_in
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, Alerts, Connection, Job, Policy, Settings
from ondatra_sched.project.text import read_text
from ondatra_sched.project.toml_table import Document, Table

MAX_RETRIES = 10
MAX_TIMEOUT_DAYS = 30
OUTPUT_SUFFIXES = (".csv", ".parquet", ".json")

_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
_RESERVED = rf"(?i){PIPELINE}|con|prn|aux|nul|com\d|lpt\d"  # Windows keeps the others for devices
_JOB_KEYS = ("cron", "script", "sql", "args", "connection", "output", "transaction")


def read_settings(layout: Layout, only_job: str | None) -> Settings:
    top = _document(layout).parse()
    top.allow("database", "timeout", "retries", "alerts", "jobs", "connections")
    settings = Settings(layout, top.text("database", "warehouse.duckdb"))
    settings.alerts, heartbeat = _alerts(top)
    settings.policy = _policy(top, settings.policy, heartbeat)
    jobs, connections = top.table("jobs"), top.table("connections")
    if only_job is None:
        settings.connections = {name: _connection(connections, name) for name in connections.values}
    taken: set[str] = set()
    for name in jobs.values:
        if only_job in (None, name):
            _check_job_name(jobs, name, taken)
            settings.jobs[name] = _job(jobs.table(name), connections, settings.policy)
    return settings


def salvage_alerts(layout: Layout) -> Settings:
    """The defaults, with `[alerts]` if that much can be read: a broken file is worth an alert too."""
    settings = Settings(layout)
    try:
        document = _document(layout)
        try:
            top = document.parse()
        except OndatraError:
            top = document.section("alerts").parse()
        settings.alerts, settings.policy.heartbeat = _alerts(top)
    except OndatraError:
        pass
    return settings


def _document(layout: Layout) -> Document:
    return Document(read_text(layout.settings_file, SETTINGS_FILE), SETTINGS_FILE)


def _alerts(top: Table) -> tuple[Alerts, str]:
    table = top.table("alerts")
    table.allow("command", "webhook", "heartbeat")
    example = 'command = ["mail", "-s", "Pipeline", "me@example.com"]'
    command = table.take("command", list, [], example)
    if not all(isinstance(word, str) for word in command):
        raise table.mistake("command", "must hold only text in quotes", f"For example: {example}")
    return Alerts(tuple(command), _web_address(table, "webhook")), _web_address(table, "heartbeat")


def _web_address(table: Table, key: str) -> str:
    address = table.text(key, "https://example.com/...").strip()
    if address and not address.lower().startswith(("https://", "http://", "${")):
        raise table.mistake(key, "must start with https:// or http://", 'Write the URL, or "${NAME}".')
    return address


def _policy(table: Table, inherited: Policy, heartbeat: str) -> Policy:
    retries = table.take("retries", int, inherited.retries, "retries = 2")
    if not 0 <= retries <= MAX_RETRIES:
        raise table.mistake("retries", f"is {retries}", f"Choose from 0 to {MAX_RETRIES}.")
    return Policy(_timeout(table) or inherited.timeout, retries, heartbeat)


def _timeout(table: Table) -> float | None:
    text = table.text("timeout", "30m")
    if not text:
        return None
    seconds = seconds_in(text)
    if seconds is None:
        raise table.mistake("timeout", f"is {text!r}, not a duration", DURATION_HINT)
    if not 0 < seconds <= MAX_TIMEOUT_DAYS * 86400:
        raise table.mistake("timeout", f"is {text!r}", f'Choose above 0 and up to "{MAX_TIMEOUT_DAYS}d".')
    return seconds


def _check_job_name(jobs: Table, name: str, taken: set[str]) -> None:
    """The name becomes part of file names, on file systems that may ignore case."""
    if not re.fullmatch(_NAME, name):
        raise jobs.mistake(name, "is not a valid job name", "Use up to 64 of a-z, A-Z, 0-9, - and _.")
    if re.fullmatch(_RESERVED, name):
        raise jobs.mistake(name, "has a reserved name", "Choose another name.")
    if name.lower() in taken:
        raise jobs.mistake(name, "differs from another job's name only in case", "Choose another name.")
    taken.add(name.lower())


def _job(table: Table, connections: Table, inherited: Policy) -> Job:
    table.allow(*_JOB_KEYS, "timeout", "retries", "heartbeat")
    if "cron" not in table.values:
        raise table.mistake("", "has no cron", 'Add a line such as cron = "0 6 * * *".')
    _need_one_of(table, "script", "sql", 'Give either script = "jobs/report.sql" or sql = "SELECT ...".')
    args = table.take("args", list, [], 'args = ["north", 2027]')
    if any(isinstance(value, dict) for value in args):
        raise table.mistake("args", "holds a table", "List the values in order: they become $1, $2, ...")
    output = table.text("output", "reports/sales_{date}.csv")
    if output and not output.lower().endswith(OUTPUT_SUFFIXES):
        raise table.mistake("output", f"is {output!r}", f"End it with one of {', '.join(OUTPUT_SUFFIXES)}.")
    connection = table.text("connection", "reporting")
    if connection and connection not in connections.values:
        hint = nearest_hint(connection, list(connections.values), "connections")
        raise table.mistake("connection", f"is {connection!r}, which is not under [connections]", hint)
    return Job(
        table.keys[-1],
        table.line(),
        {key: table.value_line(key) for key in table.values},
        cron=table.text("cron", "0 6 * * *"),
        script=table.text("script", "jobs/report.sql"),
        sql=table.text("sql", "SELECT 1"),
        args=tuple(args),
        connection=_connection(connections, connection) if connection else None,
        output=output,
        transaction=table.take("transaction", bool, True, "transaction = false"),
        policy=_policy(table, inherited, _web_address(table, "heartbeat")),
    )


def _connection(connections: Table, name: str) -> Connection:
    table = connections.table(name)
    table.allow("url", "path")
    _need_one_of(table, "url", "path", 'Give either url = "postgresql://..." or path = "other.duckdb".')
    url = table.text("url", "postgresql://user:${PASSWORD}@host/database").strip()
    if url and not url.startswith(("postgresql://", "postgres://", "${")):
        raise table.mistake("url", "must start with postgresql://", "For a DuckDB file, use path = ...")
    return Connection(name, table.line("url" if url else "path"), url, table.text("path", "other.duckdb"))


def _need_one_of(table: Table, first: str, second: str, hint: str) -> None:
    if (first in table.values) == (second in table.values):
        reason = f"has both {first} and {second}" if first in table.values else f"has no {first} or {second}"
        raise table.mistake("", reason, hint)
