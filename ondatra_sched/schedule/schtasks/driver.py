"""Installs tasks with schtasks. Its words follow the language of Windows, so only codes and XML are read."""

import os
import re
import sys
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from ondatra_sched.cron.expression import Cron
from ondatra_sched.schedule.backend import MODULE_ARGUMENTS, Backend, unwritable
from ondatra_sched.schedule.programs import Reply, call, windows_command_line
from ondatra_sched.schedule.schtasks.triggers import Trigger, triggers, weeks_of
from ondatra_sched.schedule.unit import NAME_PATTERN, Entry, File, Unit, read_record
from ondatra_sched.schedule.unit_files import read_file

_ABSENT = 0x80070002
_MAX_COMMAND = 258  # the schema's 260, less the quotes
_EXPANDED = re.compile(r"%(?=.*%)|\$\(Arg")
_LISTED = re.compile(rf'^"\\(ondatrasql-{NAME_PATTERN})"', re.MULTILINE)
_START_HIDDEN = (
    "import subprocess as s, sys; sys.exit(s.call(sys.argv[1:], creationflags=s.CREATE_NO_WINDOW))"
)
_SEE_POLICY = "Check in Task Scheduler that this user may change tasks."


class Schtasks(Backend):
    name = "schtasks"
    _is_installing = False

    def program(self) -> tuple[str, ...]:
        """Return pythonw, which opens no console window."""
        if base := _python_behind_uv():
            # uv's pythonw may start a console program, so the real one starts Python with a hidden console.
            return (base, "-I", "-c", _START_HIDDEN, sys.executable, *MODULE_ARGUMENTS)
        windowless = os.path.join(os.path.dirname(sys.executable), "pythonw.exe")
        is_missing = self._is_installing and not os.path.isfile(windowless)
        return (sys.executable if is_missing else windowless, *MODULE_ARGUMENTS)

    def files(self, unit: Unit, record: str) -> tuple[File, ...]:
        from ondatra_sched.schedule.render import render

        timing = self.timing(unit)
        command, *arguments = unit.argv(self.name, timing.guard)
        for path in (*unit.program, unit.root):
            if found := _EXPANDED.search(path):
                raise unwritable(path, f"{found[0]!r} as in a variable", "Task Scheduler")
        if len(command) > _MAX_COMMAND:
            raise unwritable(command, f"over {_MAX_COMMAND} characters", "Task Scheduler")
        content = render(
            "schtasks/task.xml",
            record=record,
            triggers=self._triggers(timing.cron),
            suspended=unit.suspended,  # the triggers and not the task, or `schedule run` would be refused
            command=command,
            arguments=windows_command_line(arguments),
        )
        return (File(f"{unit.name}.xml", content),)

    def checked_text(self, files: Sequence[File]) -> str:
        return _checked_text(_parse(files[0].content))

    def can_say(self, cron: Cron) -> bool:
        return all(weeks_of(rule) for rule in cron.day_rules if rule.of_week)

    def check_limits(self, cron: Cron) -> None:
        self._triggers(cron)

    def prepare(self) -> None:
        self._is_installing = True
        self._names()

    def read(self, project_id: str = "") -> list[Entry]:
        entries = []
        for name in self._names():
            if project_id in ("", name["id"]) and (task := self._export(name[1])) is not None:
                record = task.findtext("{*}RegistrationInfo/{*}Description", "")
                unit, edited = read_record(name, record, _checked_text(task))
                switches = [
                    *task.iterfind("{*}Settings/{*}Enabled"),
                    *task.iterfind("{*}Triggers/*/{*}Enabled"),
                ]
                active = all(switch.text != "false" for switch in switches)
                entries.append(Entry(self.name, unit, (), active, edited))
        return entries

    def apply(self, put: Sequence[Entry], drop: Sequence[Unit]) -> None:
        for unit in drop:  # first, since a job renamed only in case keeps its task's name
            self.require_success(_schtasks("/delete", "/tn", unit.name, "/f"), _SEE_POLICY)
        for entry in put:
            with TemporaryDirectory() as folder:
                path = os.path.join(folder, entry.files[0].path)
                with open(path, "w", encoding="utf-16-le", newline="\r\n") as file:
                    file.write("\ufeff" + entry.files[0].content)
                self.require_success(
                    _schtasks("/create", "/tn", entry.unit.name, "/xml", path, "/f"), _SEE_POLICY
                )

    def start(self, unit: Unit) -> None:
        self.require_success(
            _schtasks("/run", "/tn", unit.name), "Run `ondatrasql schedule`, which names the fix."
        )

    def finish_install(self, root: str) -> list[str]:
        return ["The task runs while you are logged on; a locked screen is fine."]

    def _triggers(self, cron: Cron) -> list[Trigger]:
        return triggers(cron, self.zone.moment(self.now).replace(tzinfo=None))

    def _names(self) -> list[re.Match[str]]:
        reply = _schtasks("/query", "/fo", "csv", "/nh")
        self.require_success(reply, "Task Scheduler is on Windows only, and its service must be running.")
        return list({name[1]: name for name in _LISTED.finditer(_ascii(reply))}.values())

    def _export(self, name: str) -> ElementTree.Element | None:
        reply = _schtasks("/query", "/tn", name, "/xml", "/hresult")
        if reply.code & 0xFFFFFFFF == _ABSENT:  # deleted since it was listed
            return None
        self.require_success(reply, _SEE_POLICY)
        return _parse(_ascii(reply))


def _python_behind_uv() -> str:
    """Return the pythonw from which uv made this environment, or "" if uv did not make it."""
    lines = read_file(os.path.join(sys.prefix, "pyvenv.cfg")).content.splitlines()
    config = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    base = os.path.join(config.get("home", ""), "pythonw.exe")
    return base if "uv" in config and os.path.isfile(base) else ""


def _schtasks(*arguments: str) -> Reply:
    return call(["schtasks", *arguments])


def _ascii(reply: Reply) -> str:
    """Return the ASCII of the output, which is all that is read, since its code page varies."""
    return reply.output.decode("ascii", "ignore").replace("\0", "")


def _parse(text: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(text[text.find("<Task") :])
    except ElementTree.ParseError:
        return ElementTree.Element("Task")


def _checked_text(task: ElementTree.Element) -> str:
    """Return the triggers' values, since Windows reorders elements, drops defaults and mangles paths."""
    defaults = ("Enabled", "StopAtDurationEnd")
    found = []
    for trigger in task.iterfind("{*}Triggers/*"):
        values = ((node.tag.rpartition("}")[2], (node.text or "").strip()) for node in trigger.iter())
        found.append(sorted(value for value in values if value[0] not in defaults))
    # Of the actions, the part that no code page touches: the timer and the job.
    actions = [
        re.findall(r"--(?:timer|job) [\w:-]+", node.text or "") for node in task.iterfind(".//{*}Arguments")
    ]
    return repr((sorted(found), actions))
