"""Keeps local copies of the files that one scan names. It is a cache, and may be deleted."""

import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.project.layout import Layout

LARGEST_MIRROR = 4 << 30  # in bytes, for one address or pattern
MIRRORS = "remote"  # their folder in the state folder

_TAG = ".mirror-tag"
_DRAFT = ".draft"
_ABANDONED_SECONDS = 600  # a download that is alive writes far more often


class LeftToDuckDB(Exception):
    """The files are too large to mirror, or their address has options that only DuckDB knows."""


class Listed(NamedTuple):
    """What a server had when it was asked."""

    version: str  # equal versions mean equal files
    urls: list[str]
    size: int


class Mirror:
    """Beside each copy lies a tag, which says what version it is of. No name or tag shows the address."""

    def __init__(self, layout: Layout, salt: str) -> None:
        self._layout = layout
        self._salt = salt
        self.has_changed = False
        self.is_closed = False  # the run was stopped
        self.folder = os.path.join(layout.state_file(MIRRORS), digest(salt))

    def path(self, url: str) -> str:
        """Return where a copy lies. It keeps the suffixes and `key=value` folders, which readers look at."""
        *folders, name = (url if url.startswith("s3:") else re.split("[?#]", url)[0]).split("/")[3:] or [""]
        # DuckDB decodes the escapes again.
        partitions = [
            re.sub(r'[\0-\x1f<>:"\\|?*]|[. ]$', lambda found: f"%{ord(found[0]):02X}", folder)
            for folder in folders
            if "=" in folder
        ]
        suffixes = re.search(r"(\.[A-Za-z0-9]{1,8}){1,2}$", name)
        return os.path.join(self.folder, *partitions, self._name(url) + (suffixes[0] if suffixes else ""))

    def tag(self, url: str) -> str:
        """Return the tag of a copy, or nothing if the copy is missing or is not as it was left."""
        path = self.path(url)
        try:
            with open(self._tag_file(url), encoding="utf-8") as file:
                identity, _, tag = file.read().partition("\n")
            return tag if identity == _identity(path) else ""
        except (OSError, ValueError):
            return ""

    @contextmanager
    def draft(self) -> Iterator[str]:
        """Yield a new file to download into."""
        from tempfile import mkstemp

        if self.is_closed:
            raise InterruptedError("the run was stopped")
        self._layout.make_state_dir()
        # On Windows a private folder would keep out the other accounts that may read the project.
        os.makedirs(self.folder, 0o777 if os.name == "nt" else 0o700, exist_ok=True)
        descriptor, path = mkstemp(_DRAFT, dir=self.folder)
        os.close(descriptor)
        try:
            yield path
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def keep(self, url: str, tag: str, draft: str = "") -> None:
        """Put a finished draft in the place of a copy, or with no draft only change the copy's tag."""
        path = self.path(url)
        identity = _identity(draft or path)
        if draft:
            with open(draft, "rb+") as data:
                os.fsync(data.fileno())
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(draft, path)
            self.has_changed = True
        with self.draft() as note:
            with open(note, "w", encoding="utf-8") as file:
                file.write(f"{identity}\n{tag}")
            os.replace(note, self._tag_file(url))

    def keep_only(self, urls: Collection[str]) -> None:
        """Delete the copies of all other files, and the drafts that a killed run left."""
        wanted = set(map(self._name, urls))
        for folder, _, names in os.walk(self.folder):
            for name in (name for name in names if name.partition(".")[0] not in wanted):
                with suppress(OSError):
                    path = os.path.join(folder, name)
                    if not name.endswith(_DRAFT) or time.time() - os.stat(path).st_mtime > _ABANDONED_SECONDS:
                        os.unlink(path)
                        self.has_changed = True

    def _name(self, url: str) -> str:
        return digest(self._salt, url)

    def _tag_file(self, url: str) -> str:
        return os.path.join(self.folder, self._name(url) + _TAG)


def keep_only_mirrors(layout: Layout, salts: Collection[str]) -> None:
    """Delete all other mirrors."""
    import shutil

    folder = layout.state_file(MIRRORS)
    for name in set(os.listdir(folder) if os.path.isdir(folder) else ()) - set(map(digest, salts)):
        shutil.rmtree(os.path.join(folder, name), ignore_errors=True)


def _identity(path: str) -> str:
    """Return what tells one download from another, and survives the renaming of its draft."""
    found = os.stat(path)
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ino}"
