"""Describes one installed schedule. Each unit carries a record of itself, from which it is read back."""

import json
import re
from typing import NamedTuple
from zlib import crc32

from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.schedule.argv import FORMAT, WATCHER, firing_argv

# Of the names that `Unit.name` gives; launchd's differ only in their start and their separator.
NAME_PATTERN = r"(?P<id>[0-9a-f]{8})(?:(?P<watcher>_watch)|[-.](?P<job>[A-Za-z0-9][A-Za-z0-9_-]*))?"
_OPTIONAL = ("timezone", "pinned")  # a record leaves them out when they are empty


class Unit(NamedTuple):
    project_id: str
    job: str
    root: str = ""  # empty if the record was lost
    inode: int = 0
    program: tuple[str, ...] = ()
    cron: str = ""  # as typed
    suspended: bool = False
    since: int = 0  # slots count from this instant
    zone: str = ""  # the machine's, when it was rendered
    year: int = 0  # in which it was rendered
    clock: int = 0  # a digest of what the files took from outside the unit, such as the zone's rules
    format: int = FORMAT
    timezone: str = ""  # of the cron; empty for the machine's
    pinned: bool = False  # the zone was typed, so it does not follow ondatra.toml

    @property
    def name(self) -> str:
        suffix = {PIPELINE: "", WATCHER: "_watch"}.get(self.job, f"-{self.job}")
        return f"ondatrasql-{self.project_id}{suffix}"

    def argv(self, backend: str, guard: tuple[str, ...] = ()) -> list[str]:
        return [*self.program, *firing_argv(backend, self.project_id, self.inode, self.root, self.job, guard)]


class File(NamedTuple):
    path: str
    content: str


class Entry(NamedTuple):
    """Stands for a unit that is installed, or is about to be."""

    backend: str
    unit: Unit
    files: tuple[File, ...]  # empty where the OS does not give them back as they were
    active: bool  # the OS will fire it
    edited: bool = False


def write_record(unit: Unit, checked_text: str) -> str:
    """Return the record as one line of ASCII, with a checksum that also covers `checked_text`."""
    fields = {key: value for key, value in unit._asdict().items() if value or key not in _OPTIONAL}
    return json.dumps({**fields, "check": _checksum(fields, checked_text)}, separators=(",", ":"))


def read_record(name: re.Match[str], record: str, checked_text: str) -> tuple[Unit, bool]:
    """Return the unit, and whether it was edited. `name` has matched `NAME_PATTERN`."""
    named = Unit(name["id"], WATCHER if name["watcher"] else name["job"] or PIPELINE)
    try:
        fields = json.loads(record)
        if fields["format"] > FORMAT:
            return named._replace(format=fields["format"]), False
        check = fields.pop("check")
        unit = Unit(**{**fields, "program": tuple(map(str, fields["program"]))})
    except (ValueError, TypeError, KeyError):
        return named, True
    if unit[:2] != named[:2] or list(map(type, unit)) != list(map(type, named)):
        return named, True
    return unit, check != _checksum(fields, checked_text)


def _checksum(fields: dict[str, object], checked_text: str) -> int:
    return crc32(json.dumps([list(fields.values()), checked_text]).encode())
