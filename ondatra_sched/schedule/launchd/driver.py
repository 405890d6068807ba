"""Installs agents with launchctl."""

import os
import re
import time
from collections.abc import Sequence
from typing import Any

from ondatra_sched.cron.expression import Cron
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.schedule.account import user_id
from ondatra_sched.schedule.argv import WATCHER
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.launchd import agent_file
from ondatra_sched.schedule.launchd.calendar import calendar, fires_on_extra_days
from ondatra_sched.schedule.programs import Reply, call
from ondatra_sched.schedule.unit import Entry, File, Unit, read_record
from ondatra_sched.schedule.unit_files import delete, find_names, read_file, write_file

_TIMEOUT_SECONDS = 8  # a label lingers for about five after bootout
_NOT_LOADED = 3
_IN_PROGRESS = 36
_STILL_UNLOADING = (5, _IN_PROGRESS, 37)
_PROTECTED = (
    "~/Desktop",
    "~/Documents",
    "~/Downloads",
    "~/Library/Mobile Documents",
    "~/Library/CloudStorage",
)
_ON_THIS_MACHINE = re.compile(r"sqlite:|\w+://([^/]*@)?(localhost|127\.0\.0\.1|\[::1\])(:\d+)?/")
_SEE_LOGIN_ITEMS = "Check that it is allowed under System Settings > General > Login Items."


class Launchd(Backend):
    name = "launchd"
    _has_gui = True

    def label(self, unit: Unit) -> str:
        return os.path.basename(_path(unit, ""))

    def files(self, unit: Unit, record: str) -> tuple[File, ...]:
        from ondatra_sched.schedule.render import render

        timing = None if unit.job == WATCHER else self.timing(unit)
        entries = calendar(timing.cron) if timing else []
        content = render(
            "launchd/agent.plist",
            label=self.label(unit),
            argv=unit.argv(self.name, timing.guard if timing else ()),
            record=record,
            log=_path(unit, ".log"),
            background=not self._has_gui,
            watched="" if timing else os.path.join(unit.root, SETTINGS_FILE),
            entries=[] if unit.suspended else entries,  # it stays loaded, for `schedule run`
        )
        return (File(_path(unit, ".plist"), content),)

    def checked_text(self, files: Sequence[File]) -> str:
        return _take_apart(files[0])[1]

    def fires_on_extra_days(self, cron: Cron) -> bool:
        return fires_on_extra_days(cron)

    def check_limits(self, cron: Cron) -> None:
        calendar(cron)

    def prepare(self) -> None:
        gui, user = _domains()
        self._has_gui = _launchctl("print", gui).code == 0
        if not self._has_gui:
            self.require_success(_launchctl("print", user), "launchd is on macOS only. Leave out --backend.")

    def read(self, project_id: str = "") -> list[Entry]:
        folder = os.path.dirname(agent_file("", "", ""))
        entries = []
        for name in find_names(folder, r"sh\.ondatra\.", "plist", project_id):
            file = read_file(os.path.join(folder, name[0]))
            unit, edited = read_record(name, *_take_apart(file))
            active = not unit.suspended and self._target(unit) is not None
            entries.append(Entry(self.name, unit, (file,), active, edited))
        return entries

    def apply(self, put: Sequence[Entry], drop: Sequence[Unit]) -> None:
        # bootout ends the thin parent of a run in progress, and not its worker: see Firing.detach.
        for unit in (*(entry.unit for entry in put), *drop):
            self._boot_out(unit)
        for unit in drop:
            for extension in (".plist", ".log", ".log.1"):
                delete(_path(unit, extension))
        for entry in put:
            write_file(entry.files[0])
        for entry in put:
            if entry.active or entry.unit.suspended:
                self._bootstrap(entry)

    def start(self, unit: Unit) -> None:
        target = self._target(unit) or f"{_domains()[0]}/{self.label(unit)}"
        self.require_success(
            _launchctl("kickstart", target), "Run `ondatrasql schedule`, which names the fix."
        )

    def finish_install(self, root: str) -> list[str]:
        notes = []
        folders = (*(os.path.realpath(os.path.expanduser(folder)) for folder in _PROTECTED), "/Volumes")
        for folder in folders:
            if (root + os.sep).lower().startswith((folder + os.sep).lower()):
                notes.append(
                    f"macOS protects {folder} for privacy, and may deny a scheduled run access to it. "
                    "Move the project elsewhere, or give Python Full Disk Access in System Settings."
                )
        if _may_use_local_network(root):
            notes.append(
                "macOS 15 and later may deny a scheduled run the local network. If a database there gives "
                '"No route to host", allow Python under System Settings > Privacy & Security > Local Network.'
            )
        if not self._has_gui:
            notes.append("Nobody is logged in at the screen. After a reboot, log in to start the schedule.")
        return notes

    def _target(self, unit: Unit) -> str | None:
        """Return the domain and label under which the agent is loaded, if it is."""
        targets = (f"{domain}/{self.label(unit)}" for domain in _domains())
        return next((target for target in targets if _launchctl("print", target).code == 0), None)

    def _boot_out(self, unit: Unit) -> None:
        while target := self._target(unit):  # each domain may have it
            reply = _launchctl("bootout", target)
            is_leaving = reply.code in (0, _NOT_LOADED, *_STILL_UNLOADING)
            if not is_leaving or _repeat(("print", target), while_in=(0,)).code == 0:
                self.require_success(
                    reply._replace(code=reply.code or _IN_PROGRESS), "It is still loaded. Try again."
                )
                return

    def _bootstrap(self, entry: Entry) -> None:
        file = entry.files[0]
        domain = _domains()["<string>Background</string>" in file.content]
        _launchctl("enable", f"{domain}/{self.label(entry.unit)}")  # undoes `launchctl disable`
        reply = _repeat(("bootstrap", domain, file.path), while_in=_STILL_UNLOADING)
        self.require_success(reply, _SEE_LOGIN_ITEMS)


def _may_use_local_network(root: str) -> bool:
    """Return whether a connection has a server that is not known to be this machine."""
    try:
        connections = load_settings(Layout(root), PIPELINE).connections.values()
    except OndatraError:
        return False
    return any(connection.url and not _ON_THIS_MACHINE.match(connection.url) for connection in connections)


def _path(unit: Unit, extension: str) -> str:
    return agent_file(unit.project_id, unit.job, extension)


def _domains() -> tuple[str, str]:
    return f"gui/{user_id()}", f"user/{user_id()}"


def _launchctl(*arguments: str) -> Reply:
    return call(["launchctl", *arguments])


def _repeat(arguments: Sequence[str], while_in: Sequence[int]) -> Reply:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while (reply := _launchctl(*arguments)).code in while_in and time.monotonic() < deadline:
        time.sleep(0.1)
    return reply


def _take_apart(file: File) -> tuple[str, str]:
    """Return the record of a plist, and the rest of it."""
    import json
    import plistlib
    from xml.parsers.expat import ExpatError

    try:
        agent: Any = plistlib.loads(file.content.encode("utf-8", "surrogateescape"))
        return str(agent["EnvironmentVariables"].pop("ONDATRA_UNIT")), json.dumps(agent, sort_keys=True)
    except (ValueError, ExpatError, LookupError, TypeError, AttributeError):
        return "", ""
