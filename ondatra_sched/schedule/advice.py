"""Tells the user, at install, what will differ between a typed run and a scheduled one."""

import os
import platform
import re
import sys
from collections.abc import Sequence

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.discovery import find_files
from ondatra_sched.project.environment import PLACEHOLDER, Environment
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.text import read_text
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.programs import call
from ondatra_sched.schedule.unit import Entry
from ondatra_sched.schedule.zones import shell_zone

_IN_PYTHON = re.compile(r"""\b(?:environ\s*\[|(?:environ\.get|getenv)\s*\()\s*["'](\w+)["']""")
_SET_BY_EVERY_SCHEDULER = {"HOME", "LOGNAME", "PATH"}
_READ_BY_LIBPQ = {"PGPASSWORD", "PGPASSFILE", "PGHOST", "PGPORT", "PGUSER", "PGDATABASE", "PGSERVICE"}
_HALF_YEAR = 183 * 86400
_WSL_STOPS = (
    "WSL stops soon after its last terminal closes, and the schedule stops with it. To keep it going, put "
    r"instanceIdleTimeout=-1 under [general] in %UserProfile%\.wslconfig, and start WSL after each logon. "
    "Or install ondatra-sched in Windows itself, where Task Scheduler runs it."
)


def advice(layout: Layout, backend: Backend, added: Sequence[Entry]) -> list[str]:
    notes = backend.finish_install(layout.root)
    if backend.traits.is_remote:
        return notes
    if _is_wsl():
        notes.append(_WSL_STOPS)
    try:
        notes += _shell_only(layout) + _alerts_to_try(layout)
    except OndatraError as error:
        notes.append(f"Runs will fail: {error.message} {error.hint}")
    zone = shell_zone()
    differs = any(
        zone.offset(at) != backend.zone.offset(at) for at in (backend.now, backend.now + _HALF_YEAR)
    )
    if differs and not all(entry.unit.timezone for entry in added):
        notes.append(
            f"The schedule follows the system's zone, {backend.zone.name}, not TZ={os.environ['TZ']}. "
            f"To choose a zone, set `timezone` in {SETTINGS_FILE}."
        )
    program = [word for word in backend.program() if os.path.isabs(word)][-1]
    if os.path.join(os.path.realpath(os.path.dirname(program)), "").startswith(layout.root + os.sep):
        notes.append(
            f"The program {program} lies inside the project, so moving the project would break the "
            "schedule. To avoid that, install ondatra-sched with pipx."
        )
    if not _starts_without_the_shell():
        notes.append(
            f"Runs will fail: {sys.executable} finds ondatra-sched, or a package that it needs, only through "
            "this shell's PYTHONPATH. Install it with pip or pipx, and schedule again."
        )
    if layout.read_only and os.environ.get("XDG_STATE_HOME"):
        notes.append("Scheduled runs may lack this shell's XDG_STATE_HOME, and keep their tables elsewhere.")
    return notes


def _is_wsl() -> bool:
    return bool(os.environ.get("WSL_DISTRO_NAME")) or "microsoft" in platform.release().lower()


def _alerts_to_try(layout: Layout) -> list[str]:
    settings = load_settings(layout, PIPELINE)
    if not (any(vars(settings.alerts).values()) or settings.policy.heartbeat):
        return []
    return ["Try the alerts as a scheduled run would send them: `ondatrasql alerts test`."]


def _starts_without_the_shell() -> bool:
    probe = "from importlib.util import find_spec as find; assert find('ondatra_sched') and find('duckdb')"
    return call([sys.executable, "-E", "-P", "-c", probe]).code == 0


def _shell_only(layout: Layout) -> list[str]:
    environment = Environment(layout)
    needed = _needed_names(layout) - _SET_BY_EVERY_SCHEDULER
    names = sorted(name for name in needed if environment.get(name) != environment.from_file.get(name))
    if not names:
        return []
    them = "it" if len(names) == 1 else "them"
    return [f"Scheduled runs will not see this shell's {', '.join(names)}. Put {them} in .env."]


def _needed_names(layout: Layout) -> set[str]:
    def text_of(path: str) -> str:
        return read_text(os.path.join(layout.root, path), path)

    settings = text_of(SETTINGS_FILE) if os.path.isfile(layout.settings_file) else ""
    names = set(_READ_BY_LIBPQ) if "postgres" in settings else set()
    for text in (settings, *map(text_of, find_files(layout, "config", (".sql",)))):
        names.update(PLACEHOLDER.findall(text))
    for path in find_files(layout, "models", (".py",)):
        names.update(_IN_PYTHON.findall(text_of(path)))
    return names
