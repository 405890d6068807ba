"""Keeps releases in `.ondatra/releases/`: an index, an archive of each, and a folder to run it from."""

import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.layout import Layout
from ondatra_sched.releases.code import Code, read

FORMAT_VERSION = 1
MOST_RELEASES = 10


class DamagedStore(OndatraError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} is damaged, so the current release is not known.",
            "Type `ondatrasql run` to release the files as they are.",
        )


@dataclass
class Release:
    number: int
    token: str  # by which a warehouse knows it, since another clone has the same numbers
    at: float
    changed: list[str]  # the paths that differ from the release before
    commit: str = ""
    uncommitted: list[str] = field(default_factory=list)  # its files that are not as that commit has them

    @property
    def label(self) -> str | None:
        """Its commit, as `git describe` would mark it."""
        return self.commit + "-dirty" * bool(self.uncommitted) if self.commit else None


@dataclass
class Index:
    releases: list[Release] = field(default_factory=list)  # the current one is last
    last_number: int = 0
    is_scheduled: bool = False
    branch: str = ""  # checked out at install, if git tracks the models
    seen: str = ""  # that branch's last commit, when a tick last looked
    held: dict[str, str] = field(
        default_factory=dict
    )  # a digest of each file of an edit that was rolled back
    undone: list[str] = field(default_factory=list)  # the tokens of releases that were, newest last
    pinned: list[str] = field(default_factory=list)  # modules that a source imported, though by no statement
    told: list[str] = field(default_factory=list)  # as last logged: why git failed, then the edits that wait


class ReleaseStore:
    """The index is written last, so a kill leaves the old release or the new."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._folder = layout.state_file("releases")
        self.index_file = os.path.join(self._folder, "index.json")
        self.index = Index()
        self._saved = asdict(self.index)

    def load(self) -> Code | None:
        """Read the index, and return the current release's code."""
        if not os.path.exists(self.index_file):
            return None
        try:
            stored = json.loads(Path(self.index_file).read_bytes())
            if (version := stored.pop("format")) > FORMAT_VERSION:
                raise OndatraError(
                    f"{self.index_file} has format {version}, and this release knows {FORMAT_VERSION}.",
                    "Upgrade ondatra-sched.",
                )
            self.index = Index(**stored | {"releases": [Release(**each) for each in stored["releases"]]})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise DamagedStore(self.index_file) from None
        self._saved = stored
        return self.code_of(self.index.releases[-1]) if self.index.releases else None

    def code_of(self, release: Release) -> Code:
        try:
            return dict(json.loads(Path(self._archive(release)).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise DamagedStore(self._archive(release)) from None

    def add(self, code: Code, changed: set[str]) -> None:
        index = self.index
        index.last_number += 1
        release = Release(index.last_number, os.urandom(6).hex(), time.time(), sorted(changed))
        self.write(release, code)
        index.releases = [*index.releases, release][-MOST_RELEASES:]

    def write(self, release: Release, code: Code) -> None:
        self._layout.make_state_dir()
        os.makedirs(self._folder, 0o700, exist_ok=True)  # config/ may hold a password
        write_atomically(self._archive(release), json.dumps(code).encode())

    def save(self) -> None:
        if (now := asdict(self.index)) == self._saved:
            return
        write_atomically(self.index_file, json.dumps({"format": FORMAT_VERSION, **now}).encode())
        self._saved = now
        kept = {"index", *(release.token for release in self.index.releases)}
        for name in os.listdir(self._folder):
            if name.partition(".")[0] not in kept:
                with suppress(OSError):
                    path = os.path.join(self._folder, name)
                    shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)

    def unpack(self, release: Release, code: Code) -> str:
        """Return the folder that holds its files. It is a cache: whatever differs is written again."""
        folder = os.path.join(self._folder, release.token)
        os.makedirs(folder, exist_ok=True)
        for name, text in code.items():
            with suppress(OSError):
                if read(path := os.path.join(folder, name)) == text:
                    continue
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(text.encode("utf-8", "surrogateescape"))
        return folder

    def pinned_in(self, release: Release, code: Code) -> Code:
        """Return the modules that a source's process has added to the release's folder."""
        folder = os.path.join(self._folder, release.token, "")
        found = (os.path.join(below, name) for below, _, names in os.walk(folder) for name in names)
        paths = (path.removeprefix(folder).replace(os.sep, "/") for path in found if path.endswith(".py"))
        return {path: read(folder + path) for path in paths if path not in code}

    def _archive(self, release: Release) -> str:
        return os.path.join(self._folder, f"{release.token}.json")
