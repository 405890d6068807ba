"""What `ondatra.toml` says. On the idle path, so these are plain classes and the parser loads late."""

import os

from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.project.layout import SETTINGS_FILE, Layout

PIPELINE = "pipeline"
DEFAULT_TIMEOUT = 6 * 3600.0

# When a tick takes up the project's files as a new release.
ON_COMMIT = "commit"
ON_SAVE = "save"
ON_RUN = "run"


class Policy:
    """How a job's runs are treated when the OS starts them. `timeout` is in seconds."""

    def __init__(self, timeout: float = DEFAULT_TIMEOUT, retries: int = 0, heartbeat: str = "") -> None:
        self.timeout = timeout
        self.retries = retries
        self.heartbeat = heartbeat


class Alerts:
    """As written, with `${NAME}` not yet filled in."""

    def __init__(
        self, command: "tuple[str, ...]" = (), webhook: str = "", notify: "tuple[str, ...]" = ()
    ) -> None:
        self.command = command
        self.webhook = webhook
        self.notify = notify


class Kubernetes:
    """Where the Kubernetes backend runs the project. The last three may be empty."""

    def __init__(self, image: str, claim: str, secret: str, namespace: str, context: str) -> None:
        self.image = image
        self.claim = claim
        self.secret = secret
        self.namespace = namespace
        self.context = context


class Connection:
    """It has a `url` or a `path` (DuckDB), as written. `every` is in seconds, or 0 for every tick."""

    def __init__(self, name: str, line: int, url: str = "", path: str = "", every: float = 0) -> None:
        self.name = name
        self.line = line
        self.url = url
        self.path = path
        self.every = every
        self.where = f"{SETTINGS_FILE}:{line}"


class Job:
    """A named job. It has a `script`, `sql` or `command`. SQL with no `connection` runs on the warehouse."""

    def __init__(
        self,
        name: str,
        line: int,
        key_lines: "dict[str, int]",
        *,
        cron: str,
        script: str,
        sql: str,
        args: "tuple[object, ...]",
        connection: "Connection | None",
        output: str,
        transaction: bool,
        policy: Policy,
        timezone: str = "",
        command: "tuple[str, ...]" = (),
        send: "tuple[str, ...]" = (),
    ) -> None:
        self.name = name
        self.line = line
        self.key_lines = key_lines  # where each value begins
        self.cron = cron
        self.script = script
        self.sql = sql
        self.args = args
        self.connection = connection
        self.output = output
        self.transaction = transaction
        self.policy = policy
        self.timezone = timezone  # its own, or else the project's
        self.command = command
        self.send = send

    def where(self, key: str = "") -> str:
        """`ondatra.toml:12`, for the job or for one of its keys."""
        return f"{SETTINGS_FILE}:{self.key_lines.get(key, self.line)}"


class Settings:
    """`database` is an absolute path; `policy` is the pipeline's; `jobs` is in the file's order."""

    def __init__(self, layout: Layout, database: "str | None" = None) -> None:
        self.layout = layout
        self.database = layout.database(database)
        self.database_variables: list[str] = []  # those that the path was made from
        self.timezone = ""
        self.deploy = ""  # empty leaves it to whether git tracks the models
        self.kubernetes: Kubernetes | None = None
        self.policy = Policy()
        self.alerts = Alerts()
        self.connections: dict[str, Connection] = {}
        self.scripts: list[str] = []  # of every job, where they lie in the project
        self.jobs: dict[str, Job] = {}

    @property
    def timeout(self) -> float:
        return self.policy.timeout

    def policy_of(self, job: str) -> Policy:
        if job in self.jobs:
            return self.jobs[job].policy
        return self.policy if job == PIPELINE else Policy(self.timeout)

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            hint = nearest_hint(name, [PIPELINE, *self.jobs], "jobs")
            raise OndatraError(f"{SETTINGS_FILE} has no job named {name!r}.", hint, WRONG_USAGE)
        return self.jobs[name]


def script_in_root(script: str) -> str:
    """Return a job's script as a path from the root, or nothing if it lies elsewhere."""
    path = os.path.normpath(os.path.expanduser(script)).replace(os.sep, "/")
    return "" if os.path.isabs(path) or path.split("/")[0] in ("..", ".") else path


def load_settings(layout: Layout, only_job: "str | None" = None) -> Settings:
    """The defaults if there is no file. With `only_job`, mistakes in other jobs are passed over."""
    if not os.path.lexists(layout.settings_file):
        return Settings(layout)
    from ondatra_sched.project.settings_file import read_settings

    return read_settings(layout, only_job)
