"""Holds the secrets that a project has read, for the few places where text leaves. On the idle path.

An `Environment` adds to them, so other code passes text along as it is. Until one is made there is nothing to
hide, and nothing more is imported.
"""

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.project.layout import Layout

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, TypeVar

    from ondatra_sched.project.redaction import Redactor

    Value = TypeVar("Value")

# Fields of a result that hold our own words and times, or the project's own names. Programs compare them.
_VERBATIM = {
    *("status", "last_status", "action", "verdict", "kind", "trigger", "backend", "cron", "timezone"),
    *("started_at", "finished_at", "last_run", "next_run", "running_since", "release", "commit"),
    *("project", "project_id", "unit", "job", "name", "depends_on", "columns"),
}

_BY_ROOT: "dict[str, Secrets]" = {}


class Secrets:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._values: set[tuple[str, str]] = set()
        self._columns: set[str] = set()
        self._redactor: Redactor | None = None

    def learn(self, from_file: "Mapping[str, str]", shell: "Mapping[str, str]") -> None:
        """Add all of `.env`, and the shell's variables that override it or are named like secrets."""
        from ondatra_sched.project.redaction import is_secret_name

        self._values.update(from_file.items())
        self._values.update(
            (name, shell[name]) for name in shell if name in from_file or is_secret_name(name)
        )
        self._redactor = None

    def add(self, name: str, value: str) -> None:
        if (name, value) not in self._values:
            self._values.add((name, value))
            self._redactor = None

    def keep_readable(self, columns: "Iterable[str]") -> None:
        """Add the names of a table's columns to the project's own names."""
        self._columns.update(columns)

    def redact(self, value: "Value") -> "Value":
        """Return text, or JSON data, with `${NAME}` in place of each secret."""
        if not self._values:
            return value
        if not self._redactor:
            from ondatra_sched.project.redaction import Redactor

            self._redactor = Redactor(self._layout, self._values.copy(), self._columns)
        redacted: Value = _map_text(value, self._redactor.redact)
        return redacted

    def are_in(self, text: str) -> bool:
        return self.redact(text) != text


def secrets_of(layout: Layout) -> Secrets:
    return _BY_ROOT.get(layout.root) or _BY_ROOT.setdefault(layout.root, Secrets(layout))


def redact_for_terminal(value: "Value") -> "Value":
    """Redact the secrets of every project, since a process has one terminal."""
    for secrets in list(_BY_ROOT.values()):
        value = secrets.redact(value)
    return value


def without_secrets(project_class: "type[Value]") -> "type[Value]":
    """Redact what each public method of the class returns or raises. An instance must have a `layout`."""
    from functools import wraps

    from ondatra_sched.errors import OndatraError

    def guarded(method: "Callable[..., object]") -> "Callable[..., object]":
        @wraps(method)
        def call(self: "Any", *args: object, **options: object) -> object:
            redact = secrets_of(self.layout).redact
            try:
                return redact(method(self, *args, **options))
            except OndatraError as error:
                failure = OndatraError(redact(error.message), redact(error.hint), error.exit_code)
            raise failure  # out here, it does not carry the first error along

        return call

    for name, method in list(vars(project_class).items()):
        if callable(method) and not name.startswith("_"):
            setattr(project_class, name, guarded(method))
    return project_class


def _map_text(value: "Any", change: "Callable[[str], str]") -> "Any":
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: item if key in _VERBATIM else _map_text(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_text(item, change) for item in value)
    return value
