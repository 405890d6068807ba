"""Decides which code a run uses, and makes a release of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import ON_COMMIT, ON_SAVE, PIPELINE, Settings, load_settings
from ondatra_sched.releases.code import Code, differing, is_model_or_config, with_files, working_code
from ondatra_sched.releases.git import DETACHED, Git, is_in_repository
from ondatra_sched.releases.store import MOST_RELEASES, DamagedStore, Release, ReleaseStore
from ondatra_sched.runs.lock import Lock
from ondatra_sched.runs.report import Observer
from ondatra_sched.runs.snapshot import Watch

_FILES_SHOWN = 5


class Live(NamedTuple):
    """The code that a run uses."""

    folder: str
    release: Release | None = None
    undone: tuple[str, ...] = ()  # the tokens of releases that were rolled back, newest last
    note: str = ""  # for the log
    differs: bool = False  # a typed run would do otherwise

    @property
    def told_as(self) -> tuple[str | None, str | None]:
        """The release and the commit, for the history."""
        return (str(self.release.number), self.release.label) if self.release else (None, None)

    def tell(self, observer: Observer) -> None:
        observer.uses_release(*self.told_as)
        if self.note:
            observer.note(self.note)


class Deployment:
    """The current release beside the files as they are saved. Get one from `deploying`."""

    def __init__(self, settings: Settings, watch: Watch) -> None:
        self._settings = settings
        self._layout = settings.layout
        self._watch = watch
        self._store = ReleaseStore(self._layout)
        self._damage: DamagedStore | None = None
        self._obstacle = ""
        self._current: Code | None = None
        try:
            self._current = self._store.load()
        except DamagedStore as damage:
            self._damage, self._store.index.releases = damage, []
        self._index = self._store.index
        self._working, self._unreadable = working_code(settings, watch, self._index.pinned)

    @property
    def current(self) -> Release | None:
        return self._index.releases[-1] if self._index.releases else None

    def for_tick(self) -> Live:
        if self._damage:
            raise self._damage
        self._pin()
        self._note_schedule()
        if self._current is None or (self._unreadable and self._mode == ON_SAVE):
            return self._release_all()
        live = self._release(*self._next())
        waiting = self._waiting(self._current)
        if (told := [self._obstacle, *waiting] if waiting or self._obstacle else []) != self._index.told:
            self._index.told = told
            live = live._replace(
                note="; ".join(filter(None, (live.note, self._why_waiting(waiting) if told else "")))
            )
        return live._replace(differs=bool(waiting or self._refusal()))

    def for_typed_run(self, force: bool, runs: Callable[[], Callable[[str], bool]] | None) -> Live:
        """`runs`, for a run of only some of the code, gives a test of whether it runs a file."""
        self._pin()
        if (refusal := self._refusal()) and not force:
            raise OndatraError(
                f"This project is scheduled, and a run would release these files, but {refusal}.",
                "See what they would change with `ondatrasql plan`. To release them anyway, add --force.",
                WRONG_USAGE,
            )
        if not (runs and self._current and self._index.is_scheduled and self._mode != ON_SAVE):
            return self._release_all()
        code, uncommitted = self._next()
        edits = differing(code, self._working)
        taken = set(filter(runs(), edits)) if edits else edits
        if taken & self._unreadable:
            return self._release_all()
        self._index.held = {path: held for path, held in self._index.held.items() if path not in taken}
        uncommitted = (uncommitted - taken) | (self._git.uncommitted(taken) if self._git else set())
        return self._release(with_files(code, taken, self._working), uncommitted)._replace(differs=True)

    def at_install(self) -> None:
        self._index.branch = ""
        self._note_schedule()
        self._release_all()

    def at_removal(self) -> None:
        self._index.is_scheduled, self._index.branch = False, ""

    def roll_back(self, check: Callable[[Release], None]) -> Live:
        """Go back to the release before this one, unless `check` refuses this one."""
        index = self._index
        if len(index.releases) < 2 or self._current is None:
            raise self._damage or OndatraError(
                "There is no earlier release to go back to.",
                f"A run of edited files makes one, and the last {MOST_RELEASES} are kept.",
                WRONG_USAGE,
            )
        check(index.releases[-1])
        earlier, undone = self._store.code_of(index.releases[-2]), index.releases.pop()
        # An edit that an earlier rollback took out stays out too.
        index.held = {
            path: digest(self._current.get(path)) for path in differing(earlier, self._current)
        } | index.held
        index.undone = [*index.undone, undone.token][-MOST_RELEASES:]
        self._current, index.told = earlier, [self._obstacle, *self._waiting(earlier)]
        note = f"rolled back from release {undone.number} to release {index.releases[-1].number}"
        return self._live(earlier, note)._replace(differs=True)

    def scheduled_folder(self) -> str:
        is_apart = self._index.held or (self._index.is_scheduled and self._mode != ON_SAVE)
        return self._live(self._current, "").folder if self._current and is_apart else self._layout.root

    def pending(self) -> list[str]:
        """Return the files that the next tick would not take up."""
        return self._waiting(self._next()[0]) if self._current is not None else []

    def edited(self) -> set[str]:
        return differing(self._current or {}, self._working)

    def save(self) -> None:
        if self._index.releases:
            self._store.save()
        self._watch.written(self._store.index_file)

    @cached_property
    def _git(self) -> Git | None:
        if self._layout.volume or not is_in_repository(self._layout.root):
            return None
        try:
            git = Git(self._layout.root)
        except OndatraError as error:  # as in a repository with no commit yet
            self._obstacle = error.message if self._index.branch else ""
            return None
        if self._index.is_scheduled:
            git.watch(self._watch, self._index.branch or git.branch)
        return git

    @cached_property
    def _mode(self) -> str:
        if self._layout.volume:  # a container's image is its release
            return ON_SAVE
        is_tracked = self._index.branch and is_in_repository(self._layout.root)
        return self._settings.deploy or (ON_COMMIT if is_tracked else ON_SAVE)

    def _note_schedule(self) -> None:
        index = self._index
        index.is_scheduled = True
        if not index.branch and self._git and self._git.tracks_models():
            index.branch, index.seen = self._git.branch, self._git.head

    def _refusal(self) -> str:
        if not (self._index.is_scheduled and self._mode != ON_SAVE and self._git):
            return ""
        if self._git.is_merging:
            return "a merge or a rebase is in progress"
        if self._index.branch in ("", DETACHED, self._git.branch):
            return ""
        here, there = (name.removeprefix("refs/heads/") for name in (self._git.branch, self._index.branch))
        return (
            f"they are on {'a detached HEAD' if here == DETACHED else here}, and it was installed on {there}"
        )

    def _next(self) -> tuple[Code, set[str]]:
        """Return the code that a tick would run, and those of its files that no commit has."""
        assert self._current is not None and self.current
        current, held, git = self._current, self._index.held, self._git
        code, uncommitted = current, set(self.current.uncommitted)
        if self._mode == ON_SAVE and not (git and git.is_merging):
            code = self._working
            uncommitted = self._uncommitted(code) if code != current else uncommitted
        elif self._mode == ON_COMMIT and git and self._index.branch and not git.is_merging:
            try:
                code, uncommitted = self._committed(git, current, uncommitted)
            except OndatraError as error:
                self._obstacle = error.message
        is_edited_again = any(code.get(p) != current.get(p) and digest(code.get(p)) != held[p] for p in held)
        if is_edited_again or not held.keys() & differing(current, self._working):
            held.clear()
        # A job applies when it is saved, and has no released script to protect.
        new = [path for path in self._settings.scripts if path not in code and path in self._working]
        code = with_files(with_files(code, new, self._working), {*held, *self._unreadable} - {*new}, current)
        return code, uncommitted | (git.uncommitted(new) if git else set())

    def _committed(self, git: Git, current: Code, uncommitted: set[str]) -> tuple[Code, set[str]]:
        """Take each file that is saved as it is committed, or that a new commit has changed."""
        index, edits = self._index, differing(current, self._working)
        tip = git.tip(index.branch)
        if index.branch == DETACHED and git.uncommitted({*current, *self._working}):
            return current, uncommitted
        changed = git.changed(index.seen, tip) if index.seen not in ("", tip) else set()
        changed = {path for path in changed if is_model_or_config(path) or path in current or path in edits}
        clean = set()
        if index.branch in (DETACHED, git.branch):
            clean = (edits | uncommitted) - git.uncommitted(edits | uncommitted)
            changed &= edits - clean
        # A file that was saved while git looked may not be the one that git saw.
        if clean & edits and working_code(self._settings, self._watch, index.pinned)[0] != self._working:
            return current, uncommitted
        code = with_files(with_files(current, clean, self._working), changed, git.contents(tip, changed))
        index.seen = tip
        return code, uncommitted - clean - changed

    def _uncommitted(self, code: Code) -> set[str]:
        return self._git.uncommitted({*code, *(self._current or ())}) if self._git else set()

    def _waiting(self, code: Code) -> list[str]:
        return sorted(differing(code, self._working) | self._unreadable)

    def _why_waiting(self, paths: list[str]) -> str:
        how = "type `ondatrasql run` to release them"
        if self._obstacle:
            how = f"{self._obstacle}, so no commit is released; {how}"
        elif self._index.held.keys() & paths:
            how = f"they were rolled back; edit them again, or {how}"
        elif self._mode == ON_COMMIT:
            how = f"{self._refusal() or 'they are not committed'}; commit them, or {how}"
        more = f" and {len(paths) - _FILES_SHOWN} more" if len(paths) > _FILES_SHOWN else ""
        return f"edits wait for release ({', '.join(paths[:_FILES_SHOWN]) or 'any new commit'}{more}): {how}"

    def _release_all(self) -> Live:
        if self._unreadable:  # it fails its own model, as the run will say
            return Live(self._layout.root, undone=tuple(self._index.undone), differs=True)
        index, is_same = self._index, self._working == self._current
        index.held, index.told = {}, []
        if is_same and not index.is_scheduled:
            return self._live(self._working, "")
        if self._git and index.branch:
            with suppress(OndatraError):  # its branch may be gone
                index.seen = self._git.tip(index.branch)
        is_known = is_same and self._git and self.current and self.current.label == self._git.head
        return self._release(
            self._working, set() if is_known else self._uncommitted(self._working), is_saved=True
        )

    def _release(self, code: Code, uncommitted: set[str], is_saved: bool = False) -> Live:
        changed, index = differing(self._current or {}, code), self._index
        if is_new := code != self._current:
            self._store.add(code, changed)
            self._current = code
        release = index.releases[-1]
        if self._git and (is_new or not index.held):
            is_head = is_saved or self._mode == ON_SAVE
            release.commit = self._git.head if is_head else index.seen
            release.uncommitted = sorted({*uncommitted, *index.held})
        is_told = is_new and index.is_scheduled and len(index.releases) > 1
        shown = ", ".join(release.changed[:_FILES_SHOWN]) + ", ..." * (len(changed) > _FILES_SHOWN)
        return self._live(code, f"release {release.number}: {shown}" * is_told)

    def _live(self, code: Code, note: str) -> Live:
        release = self._index.releases[-1]
        return Live(self._store.unpack(release, code), release, tuple(self._index.undone), note)

    def _pin(self) -> None:
        """Take into the release the modules that its sources have imported by other ways than a statement."""
        code, release = self._current, self.current
        has_python = code and any(path.lower().endswith(".py") for path in code)
        if code and release and has_python and (pinned := self._store.pinned_in(release, code)):
            self._store.write(release, code | pinned)
            self._current, self._index.pinned = code | pinned, sorted({*self._index.pinned, *pinned})
            self._working, self._unreadable = working_code(self._settings, self._watch, self._index.pinned)


@contextmanager
def deploying(settings: Settings, watch: Watch | None = None) -> Iterator[Deployment]:
    """Save what the block does with the releases. A job and the pipeline may start at the same moment."""
    layout = settings.layout
    with Lock(layout, "releases") as lock:
        lock.acquire()
        deployment = Deployment(settings, watch or Watch(layout, settings.database))
        yield deployment
        deployment.save()


def pending_files(layout: Layout) -> list[str]:
    """Return the files that wait for release. It changes nothing, and leaves any error to the run."""
    try:
        settings = load_settings(layout, PIPELINE)
        return Deployment(settings, Watch(layout, settings.database)).pending()
    except (OndatraError, OSError):
        return []


def note_schedule(layout: Layout, *, is_installed: bool) -> None:
    """An install releases the files as they are, and notes the branch that later commits are taken from."""
    try:
        settings = load_settings(layout, PIPELINE)
    except OndatraError:  # which each tick reports, until it is mended
        settings = Settings(layout)
    with deploying(settings) as deployment:
        deployment.at_install() if is_installed else deployment.at_removal()


def edited_files(settings: Settings) -> set[str]:
    """Return the files that differ from the current release."""
    return Deployment(settings, Watch(settings.layout, settings.database)).edited()


def scheduled_folder(settings: Settings) -> str:
    """Return the folder of the code that ticks run, or the root if they run the files as they are."""
    if not os.path.exists(ReleaseStore(settings.layout).index_file):
        return settings.layout.root
    with deploying(settings) as deployment:
        return deployment.scheduled_folder()
