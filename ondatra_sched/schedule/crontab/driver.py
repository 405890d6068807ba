"""Edits the user's crontab with the `crontab` program."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from shutil import which

from ondatra_sched.cron.expression import Cron
from ondatra_sched.cron.portable import portable_fields
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.layout import Layout, user_state_home
from ondatra_sched.runs.lock import Lock
from ondatra_sched.schedule.account import user_name
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.crontab import line
from ondatra_sched.schedule.crontab.blocks import find_blocks, variables_above, with_blocks
from ondatra_sched.schedule.crontab.daemon import is_cron_running, wait_until_an_edit_would_show
from ondatra_sched.schedule.programs import call, spawn
from ondatra_sched.schedule.unit import Entry, File, Unit, read_record

_NO_CRONTAB = re.compile(r"no crontab for |can't open '[^']*': No such file")  # the second is BusyBox's
_UNTOUCHED = "The crontab is untouched. Mend that, so that `crontab -l` works."


def backup_path() -> str:
    """Return the path of the crontab as it was before our last edit. It exists once cron was chosen."""
    return os.path.join(user_state_home(), "crontab.before")


class Crontab(Backend):
    name = "crontab"
    _last_read = ""

    def files(self, unit: Unit, record: str) -> tuple[File, ...]:
        from ondatra_sched.schedule.render import render

        timing = self.timing(unit)
        content = render(
            "crontab/block",
            name=unit.name,
            record=record,
            suspended=unit.suspended,
            fields=portable_fields(timing.cron),
            command=line.command(unit.argv(self.name, timing.guard)),
        )
        return (File("crontab", content),)

    def checked_text(self, files: Sequence[File]) -> str:
        return find_blocks(files[0].content)[0].body

    def prepare(self) -> None:
        if not which("crontab"):
            raise OndatraError("There is no `crontab` program.", "Install cron, and start it.")

    def can_say(self, cron: Cron) -> bool:
        """Return whether cron can say it. BusyBox has no way to ask for both the date and the weekday."""
        is_busybox = os.path.basename(os.path.realpath(which("crontab") or "crontab")) in (
            "busybox",
            "bbsuid",
        )
        return super().can_say(cron) or not (is_busybox or cron.day.has_last or cron.weekday.nth)

    def read(self, project_id: str = "") -> list[Entry]:
        was_chosen = os.path.exists(backup_path())
        if sys.platform == "darwin" and not was_chosen:  # merely asking raises a permission dialog
            return []
        try:
            self._last_read = _current()
            blocks = find_blocks(self._last_read)
        except OndatraError:
            if was_chosen:
                raise
            return []  # many users are denied cron
        entries = []
        for block in blocks:
            if project_id in ("", block.begin["id"]):
                unit, edited = read_record(block.begin, block.begin["record"] or "", block.body)
                active = bool(re.search(r"^[ \t]*[^#\s]", block.body, re.MULTILINE))
                entries.append(Entry(self.name, unit, (File("crontab", block.text),), active, edited))
        return entries

    def apply(self, put: Sequence[Entry], drop: Sequence[Unit]) -> None:
        changes = {entry.unit.name: entry.files[0].content for entry in put} | {
            unit.name: "" for unit in drop
        }
        os.makedirs(user_state_home(), mode=0o700, exist_ok=True)
        with Lock(Layout(user_state_home()), "crontab") as lock:  # every project edits this one file
            lock.acquire()
            before = _current()
            after = with_blocks(before, changes)
            if after != before:
                self._install(before, after)

    def start(self, unit: Unit) -> None:
        """Start the line with what cron would give it, since cron cannot start one on request."""
        home = os.path.expanduser("~")
        environment = {"HOME": home, "LOGNAME": user_name(), "PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
        argv = unit.argv(self.name, self.timing(unit).guard)
        spawn(argv, environment | variables_above(self._last_read, unit.name), home)

    def overrides(self, unit: Unit) -> list[str]:
        zone = variables_above(self._last_read, unit.name).get("CRON_TZ")
        if zone in (None, "", self.zone.name):
            return []
        return [
            f"CRON_TZ={zone} stands above our block, and some crons shift its times to that zone. "
            "Move the block above it with `crontab -e`."
        ]

    def finish_install(self, root: str) -> list[str]:
        return ["cron does not make up for a run that is missed while the machine is off or asleep."]

    def problems(self) -> list[str]:
        return [] if self._is_running else ["No cron daemon is running. Start it: `sudo service cron start`."]

    @cached_property
    def _is_running(self) -> bool:
        return is_cron_running()

    def _install(self, before: str, after: str) -> None:
        from tempfile import NamedTemporaryFile

        write_atomically(backup_path(), _encoded(before), private=True)
        with NamedTemporaryFile() as file:
            file.write(_encoded(after))
            file.flush()
            wait_until_an_edit_would_show()
            self.require_success(call(["crontab", file.name]), "The crontab is as it was.")


def _current() -> str:
    reply = call(["crontab", "-l"])
    if reply.code and not _NO_CRONTAB.search(reply.stderr):
        raise reply.error(_UNTOUCHED)
    return reply.text


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
