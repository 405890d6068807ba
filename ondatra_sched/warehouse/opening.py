"""Opens the warehouse, though other programs may hold it."""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import warehouse_stamps
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.session import QueryError, Session

ENGINE_SCHEMA = "_ondatra"
FORMAT_VERSION = 2
LOCK_WAIT_SECONDS = 30.0

# A reader that is done by then, such as one query of a dashboard, spares us a copy.
_READER_GRACE_SECONDS = 0.5
if sys.platform == "win32":
    from ctypes import FormatError

    # DuckDB passes on Windows' words for a sharing violation, which are in the user's language.
    _HELD = re.compile(f"File is already open in|{re.escape(FormatError(32).strip())}")
else:
    _HELD = re.compile("Could not set lock on file")
_HOLDER = re.compile(r"(?:held in|open in)\s+(.*?\(PID \d+\))", re.DOTALL)


class Warehouse(Session):
    found_as: object = None  # its stamps when we came to hold it
    format_version = 0  # until the engine has written to it
    first_zone = ""  # the time zone of its first build


@contextmanager
def open_warehouse(
    database: str, *, write: bool, note: Callable[[str], None], zone: str = ""
) -> Iterator[Warehouse]:
    """`zone` is the project's `timezone`. With none, the session has that of the first build."""
    if os.sep == "/" and "\\" in database:
        raise OndatraError(
            f"The path {database} has a backslash (\\) in it, which DuckDB takes for a slash.",
            "Rename the folder, or set `database` in ondatra.toml to a path without one.",
        )
    if not write and not os.path.exists(database):
        raise OndatraError(f"There is no warehouse at {database} yet.", "Build it with `ondatrasql run`.")
    try:
        os.makedirs(os.path.dirname(database), exist_ok=True)
        if write and not os.access(os.path.dirname(database), os.W_OK):
            raise PermissionError(0, "its folder is read-only")
        warehouse = _wait_for(database, write, note)
    except OSError as error:
        raise OndatraError(
            f"Cannot write {database}: {error.strerror}.", "Check the disk and the folder."
        ) from error
    with warehouse:
        if zone := zone or warehouse.first_zone:
            warehouse.run(f"SET TimeZone = {literal(zone)}")
        yield warehouse


def _wait_for(database: str, write: bool, note: Callable[[str], None]) -> Warehouse:
    started = time.monotonic()
    said = False
    found_as = None
    while True:
        try:
            warehouse = _open(database, write)
        except QueryError as error:
            if not _HELD.search(error.message):
                raise _unopened(database, error) from None
            holder = found[1] if (found := _HOLDER.search(error.message)) else "another program"
        else:
            if found_as and found_as[1] == warehouse.found_as:
                warehouse.found_as = found_as[0]
            return warehouse
        waited = time.monotonic() - started
        if waited > LOCK_WAIT_SECONDS:
            raise OndatraError(
                f"{database} is held by {holder}; waited {LOCK_WAIT_SECONDS:g} s.",
                "Close it there" + ("." if os.name == "nt" else ", or open it read-only."),
            )
        if waited > _READER_GRACE_SECONDS:
            if write and os.name == "posix" and (found_as := _leave_readers_behind(database)):
                note(
                    f"{holder} has the warehouse open read-only: it must reconnect to see new rows "
                    "(close, then connect again)"
                )
                continue
            if not said:
                note(f"waiting for {holder} to close the warehouse")
                said = True
        time.sleep(0.1)


def _open(database: str, write: bool) -> Warehouse:
    existed = os.path.exists(database)
    warehouse = Warehouse(database, read_only=not write)
    warehouse.found_as = warehouse_stamps(database)
    version, rest = 0, []
    if existed:
        try:
            version, *rest = max(warehouse.rows(f"FROM {ENGINE_SCHEMA}.format"))
        except QueryError as error:
            if error.kind != "CatalogException":
                warehouse.close()
                raise
    if version > FORMAT_VERSION:
        warehouse.run("PRAGMA disable_checkpoint_on_shutdown")
        warehouse.close()
        raise OndatraError(
            f"{database} has format {version}, and this release knows format {FORMAT_VERSION}.",
            "Upgrade ondatra-sched. The file is unchanged.",
        )
    warehouse.format_version = version
    if version == 1:  # which had the zone only in each table's recipe
        zones = f"SELECT state->>'$.recipe.zone' AS zone FROM {ENGINE_SCHEMA}.state"
        rest = [warehouse.value(f"SELECT mode(zone) FROM ({zones})")]
    warehouse.first_zone = (rest and rest[0]) or ""
    return warehouse


def _leave_readers_behind(database: str) -> tuple[object, object] | None:
    """Puts an equal copy in the file's place, unless a writer holds it. Returns the stamps before and after.

    Readers keep the old file. The write-ahead log fits the copy too, so a crash here loses nothing.
    """
    try:
        guard = _open(database, write=False)
    except QueryError:
        return None
    path = os.path.realpath(database)
    for left_over in glob(escape(path) + ".*.copy"):
        os.unlink(left_over)
    copy = f"{path}.{os.getpid()}.copy"
    # The guard keeps writers out, and closing any descriptor of the file would drop its lock.
    with guard, open(path, "rb") as source:
        try:
            with open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as target:
                shutil.copyfileobj(source, target, 1 << 22)
                target.flush()
                os.fsync(target.fileno())
            shutil.copystat(path, copy)  # with its extended attributes, which hold an ACL
            os.utime(copy)
            with suppress(PermissionError):
                shutil.chown(copy, os.stat(path).st_uid, os.stat(path).st_gid)
            os.replace(copy, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(copy)
        return guard.found_as, warehouse_stamps(database)


def _unopened(database: str, error: QueryError) -> OndatraError:
    if error.kind == "ConnectionException":
        return OndatraError(f"This process already has {database} open.", "Close that connection first.")
    if "WAL" in error.message and os.path.exists(f"{database}.wal"):
        return OndatraError(
            f"Cannot open {database} with the log {database}.wal: {error.message}",
            "If the warehouse was restored from a backup, that log is left from the old one: move it away.",
        )
    return OndatraError(
        f"Cannot open {database}: {error.message}",
        "If it is damaged, restore it from a backup, or move it away to build afresh.",
    )
