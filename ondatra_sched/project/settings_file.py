"""Reads and checks `ondatra.toml`."""

import re

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.project.durations import DURATION_HINT, seconds_in
from ondatra_sched.project.export_formats import format_of
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import (
    ON_COMMIT,
    ON_RUN,
    ON_SAVE,
    PIPELINE,
    Alerts,
    Connection,
    Job,
    Kubernetes,
    Policy,
    Settings,
    script_in_root,
)
from ondatra_sched.project.text import read_text
from ondatra_sched.project.toml_table import Document, Table

MAX_RETRIES = 10
MAX_TIMEOUT_DAYS = 30

_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
_RESERVED = rf"(?i){PIPELINE}|con|prn|aux|nul|com\d|lpt\d"  # Windows keeps the others for devices
_SQL_KEYS = ("args", "connection", "output", "transaction", "send")
_JOB_KEYS = ("cron", "timezone", "script", "sql", "command", *_SQL_KEYS, "timeout", "retries", "heartbeat")
_URL_SCHEMES = ("postgresql://", "postgres://", "mysql://", "mariadb://", "sqlite://")


def read_settings(layout: Layout, only_job: str | None) -> Settings:
    top = _document(layout).parse()
    top.allow(
        "database", "timezone", "deploy", "timeout", "retries", "alerts", "jobs", "connections", "kubernetes"
    )
    settings = _with_database(layout, top)
    settings.timezone, settings.deploy = _timezone(top), _deploy(top)
    settings.kubernetes = _kubernetes(top.table("kubernetes")) if "kubernetes" in top.values else None
    settings.alerts, heartbeat = _alerts(top)
    settings.policy = _policy(top, settings.policy, heartbeat)
    jobs, connections = top.table("jobs"), top.table("connections")
    if only_job in (None, PIPELINE):
        settings.connections = {name: _connection(connections, name) for name in connections.values}
    scripts = (job.get("script") for job in jobs.values.values() if isinstance(job, dict))
    settings.scripts = [path for each in scripts if isinstance(each, str) and (path := script_in_root(each))]
    taken: set[str] = set()
    for name in jobs.values:
        if only_job in (None, name):
            _check_job_name(jobs, name, taken)
            settings.jobs[name] = _job(jobs.table(name), connections, settings)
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


def _with_database(layout: Layout, top: Table) -> Settings:
    path = top.text("database", "warehouse.duckdb")
    if "${" not in path:
        return Settings(layout, path)
    from ondatra_sched.project.environment import Environment

    environment = Environment(layout)
    settings = Settings(layout, environment.expand(path, f"{SETTINGS_FILE}:{top.line('database')}"))
    settings.database_variables = sorted(environment.used)
    return settings


def _timezone(table: Table) -> str:
    """Returns the zone's name as the time zone database spells it."""
    name = table.text("timezone", "Europe/Paris").strip()
    if not name:
        return ""
    from ondatra_sched.project.zone_names import zone_named

    try:
        return zone_named(name)
    except OndatraError as error:
        raise table.mistake("timezone", f"is {name!r}, which is no time zone", error.hint) from None


def _deploy(top: Table) -> str:
    mode = top.text("deploy", ON_COMMIT).strip().lower()
    if mode not in ("", ON_COMMIT, ON_SAVE, ON_RUN):
        raise top.mistake("deploy", f"is {mode!r}", f'Choose "{ON_COMMIT}", "{ON_SAVE}" or "{ON_RUN}".')
    return mode


def _kubernetes(table: Table) -> Kubernetes:
    examples = {
        "image": "example.org/shop:1",
        "claim": "shop",
        "secret": "shop-env",
        "namespace": "default",
        "context": "production",
    }
    table.allow(*examples)
    for key in ("image", "claim"):
        if not table.text(key, examples[key]):
            raise table.mistake("", f"has no {key}", f'Add a line such as {key} = "{examples[key]}".')
    return Kubernetes(**{key: table.text(key, example) for key, example in examples.items()})


def _texts(table: Table, key: str, example: str) -> tuple[str, ...]:
    example = f"{key} = {example}"
    texts = table.take(key, list, [], example)
    if not all(isinstance(text, str) for text in texts):
        raise table.mistake(key, "must hold only text in quotes", f"For example: {example}")
    return tuple(texts)


def _alerts(top: Table) -> tuple[Alerts, str]:
    table = top.table("alerts")
    table.allow("command", "webhook", "notify", "heartbeat")
    command = _texts(table, "command", '["mail", "-s", "Pipeline", "me@example.com"]')
    notify = _texts(table, "notify", '["${TEAM_CHANNEL}"]')
    return Alerts(command, _web_address(table, "webhook"), notify), _web_address(table, "heartbeat")


def _web_address(table: Table, key: str) -> str:
    address = table.text(key, "https://example.com/...").strip()
    if address and not address.lower().startswith(("https://", "http://", "${")):
        raise table.mistake(key, "must start with https:// or http://", 'Write the URL, or "${NAME}".')
    return address


def _policy(table: Table, inherited: Policy, heartbeat: str) -> Policy:
    retries = table.take("retries", int, inherited.retries, "retries = 2")
    if not 0 <= retries <= MAX_RETRIES:
        raise table.mistake("retries", f"is {retries}", f"Choose from 0 to {MAX_RETRIES}.")
    return Policy(_duration(table, "timeout") or inherited.timeout, retries, heartbeat)


def _duration(table: Table, key: str) -> float:
    """Returns 0 if the key is not there."""
    text = table.text(key, "30m")
    if not text:
        return 0
    seconds = seconds_in(text)
    if seconds is None:
        raise table.mistake(key, f"is {text!r}, not a duration", DURATION_HINT)
    if not 0 < seconds <= MAX_TIMEOUT_DAYS * 86400:
        raise table.mistake(key, f"is {text!r}", f'Choose above 0 and up to "{MAX_TIMEOUT_DAYS}d".')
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


def _job(table: Table, connections: Table, settings: Settings) -> Job:
    table.allow(*_JOB_KEYS)
    if "cron" not in table.values:
        raise table.mistake("", "has no cron", 'Add a line such as cron = "0 6 * * *".')
    hint = 'Give one of script = "jobs/report.sql", sql = "SELECT ..." and command = ["program", "..."].'
    _need_one_of(table, ("script", "sql", "command"), hint)
    command = _texts(table, "command", '["scripts/backup", "--full"]')
    if "command" in table.values:
        if not (command and command[0]):
            raise table.mistake("command", "names no program", hint)
        if key := next((key for key in _SQL_KEYS if key in table.values), None):
            raise table.mistake(key, "is for a job that runs SQL", "Remove it, or give script or sql.")
    args = table.take("args", list, [], 'args = ["north", 2027]')
    if any(isinstance(value, dict) for value in args):
        raise table.mistake("args", "holds a table", "List the values in order: they become $1, $2, ...")
    output = table.text("output", "reports/sales_{date}.csv")
    try:
        if output:
            format_of(output)
    except OndatraError as error:
        raise table.mistake("output", f"is {output!r}", error.hint) from None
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
        policy=_policy(table, settings.policy, _web_address(table, "heartbeat")),
        timezone=_timezone(table) or settings.timezone,
        command=command,
        send=_texts(table, "send", '["${FINANCE_MAIL}"]'),
    )


def _connection(connections: Table, name: str) -> Connection:
    table = connections.table(name)
    table.allow("url", "path", "every")
    _need_one_of(table, ("url", "path"), 'Give either url = "postgresql://..." or path = "other.duckdb".')
    url = table.text("url", "postgresql://user:${PASSWORD}@host/database").strip()
    if url and not url.startswith((*_URL_SCHEMES, "${")):
        reason = "must start with postgresql://, mysql:// or sqlite://"
        raise table.mistake("url", reason, "For a DuckDB file, use path = ...")
    line = table.line("url" if url else "path")
    return Connection(name, line, url, table.text("path", "other.duckdb"), _duration(table, "every"))


def _need_one_of(table: Table, keys: tuple[str, ...], hint: str) -> None:
    given = [key for key in keys if key in table.values]
    if len(given) != 1:
        reason = f"has both {given[0]} and {given[1]}" if given else f"has no {' or '.join(keys)}"
        raise table.mistake("", reason, hint)
