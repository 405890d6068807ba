"""What the last run looked at. If all of it is as it was, a tick has nothing to do.

A disposable cache, read on the idle path: any doubt means the slow path.
"""

import marshal
import os
import sys
import time

from ondatra_sched import __version__
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.secrets import secrets_of
from ondatra_sched.project.stamps import Stamp, is_coarse, is_trusted, stamp, warehouse_stamps
from ondatra_sched.runs.report import SKIP, ModelResult, Observer, Signal, redact_signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ondatra_sched.runs.lock import Lock

_FORMAT = (2, __version__, sys.hexversion)
_FILE = "snapshot"
# A run makes these itself, in folders that it may have listed.
_OWN_NAMES = (".ondatra", "__pycache__")


class Watch:
    """A run looks at the outside world through this, before it reads, so that the snapshot is complete."""

    def __init__(self, layout: Layout, database: str) -> None:
        self._layout = layout
        self._database = database
        self._stamps: dict[str, Stamp | None] = {}
        self._listings: dict[str, list[str] | None] = {}
        self._variables: list[str] = []
        self._probes: dict[str, tuple[str, object, object]] = {}
        self.release: tuple[str | None, str | None] = (None, None)  # and its commit
        self.is_for_ticks = False  # edits wait, which a typed run would release
        self._until = float("inf")
        self._zone = _zone()
        self.signals: dict[str, tuple[Signal, ...]] = {}  # by model, for an idle tick to report

    def stamp(self, path: str) -> "Stamp | None":
        now_ns = time.time_ns()
        taken = stamp(path)
        if self._stamps.setdefault(path, taken) != taken or (taken and not is_trusted(taken, now_ns)):
            self.expire()
        return taken

    def written(self, path: str) -> None:
        """A file that the run has just written: only its going missing matters."""
        if self._stamps.setdefault(path, stamp(path)) != stamp(path):
            self.expire()

    def listing(self, folder: str) -> "list[str] | None":
        """The sorted names in a folder; None if it is not one, or cannot be read."""
        names = _listing(folder, self._database)
        if self._listings.setdefault(folder, names) != names:
            self.expire()
        return names

    def probe(self, name: str, module: str, argument: object, expected: object) -> None:
        """Have an idle tick call the module's `probe(layout, argument)`, for what no stamp shows.

        Another answer than `expected`, or any exception, means work. Both values must suit `marshal`.
        """
        self._probes[name] = (module, argument, expected)

    def variables(self, names: "set[str]") -> None:
        self._variables = sorted({*names, *self._variables})

    def expire(self, at: float = 0) -> None:
        """From this time on (by default at once) a tick has work, even if no file changes."""
        self._until = min(self._until, at)

    def save(self, skips: "list[tuple[str, str, tuple[str, ...]]]", notes: "list[str]") -> None:
        """Call it last, with the warehouse closed. `skips` is what an idle tick reports."""
        warehouse = warehouse_stamps(self._database)
        if not warehouse[0] or (is_coarse(warehouse[0]) and not is_trusted(warehouse[0], time.time_ns())):
            return forget(self._layout)
        redact = secrets_of(self._layout).redact  # now, since an idle tick reads no secrets
        content = {
            "format": _FORMAT,
            "place": (self._layout.root, self._database),
            "warehouse": warehouse,
            "span": (time.time(), self._until),
            "zone": self._zone,
            "variables": (self._variables, _values(self._variables)),
            "stamps": self._stamps,
            "listings": self._listings,
            "release": self.release,
            "is_for_ticks": self.is_for_ticks,
            "probes": list(self._probes.values()),
            "skips": [(name, *redact(said)) for name, *said in skips],
            "notes": redact(notes),
            "signals": {name: redact_signals(found, redact) for name, found in self.signals.items() if found},
        }
        try:
            self._layout.make_state_dir()
            # A path may be made from a secret, and a short secret can be guessed from its digest.
            sealed = _sealed(marshal.dumps(content))
            write_atomically(self._layout.state_file(_FILE), sealed, durable=False, private=True)
        except OSError:
            return forget(self._layout)


def idle_report(
    layout: Layout,
    database: str,
    by_os: bool = False,
    observer: "Observer | None" = None,
    lock: "Lock | None" = None,
) -> "tuple[list[ModelResult], list[str]] | None":
    """The results and notes of a whole run, if that run would do nothing.

    `lock` is the warehouse's, which the caller holds. It is let go before any server is asked.
    """
    saved = _load(layout, database)
    if (
        saved is None
        or saved["is_for_ticks"] > by_os
        or not saved["span"][0] <= time.time() < saved["span"][1]
        or saved["warehouse"] != warehouse_stamps(database)
        or saved["zone"] != _zone()
        or saved["variables"][1] != _values(saved["variables"][0])
    ):
        return None
    # Relative paths, as the SQL has them, start at the root.
    root = layout.root + os.sep
    is_absolute = os.path.isabs if os.name == "nt" else lambda path: path[:1] == "/"
    for folder, names in saved["listings"].items():
        if _listing(folder if is_absolute(folder) else root + folder, database) != names:
            return None
    for path, taken in saved["stamps"].items():
        if stamp(path if is_absolute(path) else root + path) != taken:
            return None
    if saved["probes"]:
        from ondatra_sched.runs.probes import all_agree

        if lock:
            lock.release()
        if not all_agree(layout, saved["probes"]):
            return None
    skips = [ModelResult(name, SKIP, why, warnings=warned) for name, why, warned in saved["skips"]]
    for skip in skips if saved["signals"] else ():
        skip.set_signals(saved["signals"].get(skip.name, ()), time.time())
    if observer:
        observer.uses_release(*saved["release"])
    return skips, saved["notes"]


def warehouse_left_as(layout: Layout, database: str) -> object:
    """Equal to `warehouse_stamps` if nobody has written to the warehouse since the last run."""
    saved = _load(layout, database)
    return saved and saved["warehouse"]


def forget(layout: Layout) -> None:
    try:  # noqa: SIM105 (contextlib is too slow to import here)
        os.unlink(layout.state_file(_FILE))
    except OSError:
        pass


def _load(layout: Layout, database: str) -> "dict[str, Any] | None":
    try:
        with open(layout.state_file(_FILE), "rb") as file:
            sealed = file.read()
        # marshal trusts its input, and damaged input can crash it.
        saved: dict[str, Any] = marshal.loads(sealed[4:]) if _sealed(sealed[4:]) == sealed else {}
    except (OSError, ValueError, EOFError):
        return None
    return saved if saved.get("format") == _FORMAT and saved["place"] == (layout.root, database) else None


def _sealed(content: bytes) -> bytes:
    from zlib import crc32

    return crc32(content).to_bytes(4) + content


def _listing(folder: str, database: str) -> "list[str] | None":
    own = os.path.basename(database)
    skipped = (*_OWN_NAMES, own, own + ".wal", own + ".tmp")
    try:
        return sorted(name for name in os.listdir(folder or os.curdir) if name not in skipped)
    except OSError:
        return None


def _zone() -> object:
    return os.environ.get("TZ"), time.tzname, time.timezone, stamp("/etc/localtime")


def _values(names: "list[str]") -> bytes:
    """A digest, since the values may be secrets. Those from `.env` are covered by its stamp."""
    values = [(name, os.environ[name]) for name in names if name in os.environ]
    if not values:
        return b""
    from hashlib import sha256

    return sha256(ascii(values).encode()).digest()
