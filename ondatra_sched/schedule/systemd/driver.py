"""Installs timers in the user's systemd."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from zlib import crc32

from ondatra_sched.cron.describe import describe
from ondatra_sched.cron.expression import Cron
from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.zone import YEARS_AHEAD, Zone, changes_ahead
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE
from ondatra_sched.project.stamps import SECOND_NS, stamp
from ondatra_sched.schedule.argv import WATCHER
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.programs import NOT_STARTED, call
from ondatra_sched.schedule.systemd.calendar import calendar
from ondatra_sched.schedule.systemd.manager import Manager, enable_linger, linger, linger_command
from ondatra_sched.schedule.systemd.quoting import command_line, literal
from ondatra_sched.schedule.unit import Entry, File, Unit, read_record
from ondatra_sched.schedule.unit_files import delete, find_names, read_file, write_file

_RECORD = re.compile(r"^X-Ondatra=(.*)$", re.MULTILINE)
_SEE_JOURNAL = "See `journalctl --user --lines 20`."


class Systemd(Backend):
    name = "systemd"

    def label(self, unit: Unit) -> str:
        return unit.name + (".path" if unit.job == WATCHER else ".timer")

    def files(self, unit: Unit, record: str) -> tuple[File, ...]:
        from ondatra_sched.schedule.render import render

        title = f"ondatrasql {unit.job or 'sync'} in {unit.root}"
        timing = None if unit.job == WATCHER else self.timing(unit)
        service = render(
            "systemd/job.service",
            title=literal(title).replace("\\", "/"),  # a last backslash would join the next line
            record=record,
            is_watcher=unit.job == WATCHER,
            command=command_line(unit.argv(self.name, timing.guard if timing else ())),
        )
        if not timing:
            trigger = render("systemd/watcher.path", watched=literal(os.path.join(unit.root, SETTINGS_FILE)))
        else:
            cron = parse_cron(unit.cron)
            recurring, dated = calendar(timing.cron, timing.clock, unit.year, name_zone=bool(unit.timezone))
            trigger = render(
                "systemd/job.timer",
                job=unit.job,
                cron=cron.text,
                description=describe(cron),
                zone=timing.clock.name,
                recurring=recurring,
                dated=dated,
            )
        return tuple(map(File, self._paths(unit.name, self.label(unit)), (service, trigger)))

    def checked_text(self, files: Sequence[File]) -> str:
        return _RECORD.sub("", "".join(file.content for file in files))

    def clock_for(self, cron: Cron, zone: Zone) -> Zone:
        return zone

    def can_say(self, cron: Cron) -> bool:
        return not any(rule.of_month and rule.from_end for rule in cron.day_rules)

    def digest(self, unit: Unit) -> int:
        changes = changes_ahead(self.zone_of(unit), unit.year)
        return crc32(repr([tuple(change) for change in changes]).encode()) if changes else 0

    def why_outdated(self, unit: Unit) -> str:
        digest = self.digest(unit)
        if unit.timezone and unit.clock != digest:
            return f"The time zone {unit.timezone} has new rules."
        if not unit.timezone and (unit.clock, unit.zone) != (digest, self.zone.name):
            return self.zone_change(unit)
        if digest and self.year >= unit.year + YEARS_AHEAD:
            return f"The unit's dates of clock changes end in {unit.year + YEARS_AHEAD}."
        return ""

    def explain_absence(self, error: OndatraError) -> OndatraError:
        if os.path.isdir("/run/systemd/system"):
            return error
        return OndatraError(
            "There is no scheduler on this machine: no systemd user manager, and no running cron.",
            "Install cron and start it (`service cron start`). Or, as is usual for a container, "
            "have the host's scheduler run `ondatrasql run` in it.",
        )

    def prepare(self) -> None:
        if self._manager.probe.code:
            raise OndatraError(
                f"No systemd user manager answers: {self._manager.probe.stderr.rstrip('.')}.",
                f"Run {linger_command()}, which starts one, and try again.",
            )

    def read(self, project_id: str = "") -> list[Entry]:
        names = find_names(self._folder, "ondatrasql-", "service|timer|path", project_id)
        states = self._manager.states(f"ondatrasql-{project_id}") if names else {}
        entries = []
        for name in names:
            label = name[1] + (".path" if name["watcher"] else ".timer")
            files = tuple(map(read_file, self._paths(name[1], label)))
            record = _RECORD.search(files[0].content)
            unit, edited = read_record(name, record[1] if record else "", self.checked_text(files))
            active = states.get(label) == "active" and os.path.lexists(self._link(label))
            entries.append(Entry(self.name, unit, files, active, edited))
        return entries

    def apply(self, put: Sequence[Entry], drop: Sequence[Unit]) -> None:
        if not self.is_restoring:
            for zone in {entry.unit.timezone for entry in put} - {""}:
                _require_zone(zone)
        units = [*(entry.unit for entry in put), *drop]
        states = self._manager.states(f"ondatrasql-{units[0].project_id}")
        # Only triggers are stopped, never a service, so a run in progress finishes. A changed timer is
        # stopped and its stamp cleared first, or it would fire at once for a slot of the new schedule.
        kept = {self.label(e.unit) for e in put if e.active and read_file(e.files[1].path) == e.files[1]}
        kept = {label for label in kept if states.get(label) == "active"}
        reset = [label for label in map(self.label, units) if label not in kept]
        self._control("stop", [label for label in reset if states.get(label) == "active"])
        for label in reset:
            delete(self._stamp(label))
            delete(self._link(label))
        for unit in drop:
            for path in self._paths(unit.name, self.label(unit)):
                delete(path)
        for entry in put:
            self._write(entry)
        if self._manager.probe.code:
            return
        gone = [name for unit in drop for name in (f"{unit.name}.service", self.label(unit))]
        self._control("reset-failed", [name for name in {*gone, *reset} if states.get(name) == "failed"])
        self.require_success(self._manager.control("daemon-reload"), _SEE_JOURNAL)
        self._control("start", [self.label(entry.unit) for entry in put if entry.active])

    def start(self, unit: Unit) -> None:
        self.require_success(
            self._manager.control("start", "--no-block", f"{unit.name}.service"), _SEE_JOURNAL
        )

    def last_firing(self, unit: Unit) -> float | None:
        """Return the timer's stamp. It may lie in mid-run, where the timer merged a slot into the run."""
        found = stamp(self._stamp(self.label(unit)))
        return found[1] / SECOND_NS if found else None

    def finish_install(self, root: str) -> list[str]:
        if linger() or enable_linger():
            return []
        return [f"To keep the timer going after logout and reboot, run {linger_command()}."]

    def overrides(self, unit: Unit) -> list[str]:
        """Report drop-ins of the timer. Those of the service do not change when it runs."""
        label = self.label(unit)
        folder = os.path.join(self._folder, f"{label}.d")
        if not (os.path.isdir(folder) and any(name.endswith(".conf") for name in os.listdir(folder))):
            return []
        return [f"The timer was edited in {folder}. Run `systemctl --user revert {label}`."]

    def problems(self) -> list[str]:
        return self._problems

    @cached_property
    def _problems(self) -> list[str]:
        if self._manager.probe.code:
            return [f"No systemd user manager answers. Run {linger_command()}."]
        if linger() is False:
            return [f"Linger is off, so the timer stops at logout. Run {linger_command()}."]
        return []

    @cached_property
    def _manager(self) -> Manager:
        return Manager()

    @cached_property
    def _folder(self) -> str:
        return os.path.join(self._manager.folder("XDG_CONFIG_HOME", "~/.config"), "systemd", "user")

    def _paths(self, name: str, label: str) -> tuple[str, str]:
        return os.path.join(self._folder, f"{name}.service"), os.path.join(self._folder, label)

    def _link(self, label: str) -> str:
        target = "paths" if label.endswith(".path") else "timers"
        return os.path.join(self._folder, f"{target}.target.wants", label)

    def _stamp(self, label: str) -> str:
        data = self._manager.folder("XDG_DATA_HOME", "~/.local/share")
        return os.path.join(data, "systemd", "timers", f"stamp-{label}")

    def _write(self, entry: Entry) -> None:
        for file in entry.files:
            if read_file(file.path) != file:
                write_file(file)
        # The link that `systemctl enable` makes, without its scan of every unit for each one.
        link = self._link(self.label(entry.unit))
        if entry.active and not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(entry.files[1].path, link)

    def _control(self, verb: str, names: list[str]) -> None:
        if names:
            self.require_success(self._manager.control(verb, *names), _SEE_JOURNAL)


def _require_zone(name: str) -> None:
    """Refuse a zone that only Python knows. systemd would pass over its lines, and keep the dated ones."""
    if call(["systemd-analyze", "calendar", f"00:00 {name}"]).code not in (0, NOT_STARTED):
        raise OndatraError(
            f"systemd does not know the time zone {name}.",
            "Install the system's tzdata package, or choose a name that `timedatectl list-timezones` shows.",
        )
