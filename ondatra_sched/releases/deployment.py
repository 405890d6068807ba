"""Gives each kind of run its release, and makes a new one when the code has changed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import ON_SAVE, PIPELINE, Settings, load_settings
from ondatra_sched.releases.code import Code, differing, with_files, working_code
from ondatra_sched.releases.store import MOST_RELEASES, DamagedStore, Release, ReleaseStore
from ondatra_sched.releases.uptake import Choice, Uptake, named
from ondatra_sched.runs.lock import Lock
from ondatra_sched.runs.report import Observer
from ondatra_sched.runs.snapshot import Watch


class Live(NamedTuple):
    """The code that a run uses."""

    folder: str
    releases: tuple[Release, ...] = ()  # its own is last. It has none if it is the files as they are saved
    undone: tuple[str, ...] = ()  # the tokens of releases that were rolled back, newest last
    note: str = ""  # for the log
    differs: bool = False  # a typed run would do otherwise

    @property
    def told_as(self) -> tuple[str | None, str | None]:
        """The release and the commit, for the history."""
        return (str(self.releases[-1].number), self.releases[-1].label) if self.releases else (None, None)

    def tell(self, observer: Observer) -> None:
        observer.uses_release(*self.told_as)
        if self.note:
            observer.note(self.note)


class Deployment:
    """The current release beside the files as they are saved. Get one from `deploying`."""

    def __init__(self, settings: Settings, watch: Watch) -> None:
        self._settings = settings
        self._watch = watch
        self._store = ReleaseStore(settings.layout)
        self._damage: DamagedStore | None = None
        self._code: Code = {}  # of the current release
        try:
            self._code = self._store.load() or {}
        except DamagedStore as damage:
            self._damage, self._store.index.releases = damage, []
        self._index = self._store.index
        self._uptake = Uptake(settings, watch, self._index)

    def for_tick(self) -> Live:
        if self._damage:
            raise self._damage
        uptake = self._uptake
        self._pin()
        uptake.note_schedule()
        if not self._index.releases or (uptake.unreadable and uptake.mode == ON_SAVE):
            return self._release_all()
        live, waiting = self._release(self._next()), uptake.waiting(self._code)
        is_news = self._note_told(waiting)
        if uptake.obstacle:  # it may pass, and no file would show that
            self._watch.expire(0)
        notes = [live.note, uptake.why_waiting(waiting) if is_news else ""]
        return live._replace(note="; ".join(filter(None, notes)), differs=bool(waiting or uptake.refusal()))

    def for_typed_run(self, force: bool, runs: Callable[[], Callable[[str], bool]] | None) -> Live:
        """`runs`, for a run of only some of the code, gives a test of whether it runs a file."""
        uptake, index = self._uptake, self._index
        self._pin()
        if (refusal := uptake.refusal()) and not force:
            raise OndatraError(
                f"This project is scheduled, and a run would release these files, but {refusal}.",
                "See what they would change with `ondatrasql plan`. To release them anyway, add --force.",
                WRONG_USAGE,
            )
        if not (runs and self._is_apart):
            return self._release_all()
        code, uncommitted = self._next()
        edits = differing(code, uptake.saved)
        taken = set(filter(runs(), edits)) if edits else edits
        if taken & uptake.unreadable:
            return self._release_all()
        index.held = {path: held for path, held in index.held.items() if path not in taken}
        choice = Choice(
            with_files(code, taken, uptake.saved), (uncommitted - taken) | uptake.uncommitted(taken)
        )
        return self._release(choice)._replace(differs=True)

    def at_install(self) -> None:
        self._index.branch = ""
        self._uptake.note_schedule()
        self._release_all()

    def at_removal(self) -> None:
        self._index.is_scheduled, self._index.branch = False, ""

    def roll_back(self, check: Callable[[Release], None]) -> Live:
        """Go back to the release before this one, unless `check` refuses this one."""
        index = self._index
        if len(index.releases) < 2:
            raise self._damage or OndatraError(
                "There is no earlier release to go back to.",
                f"A run of edited files makes one, and the last {MOST_RELEASES} are kept.",
                WRONG_USAGE,
            )
        check(index.releases[-1])
        earlier, undone = self._store.code_of(index.releases[-2]), index.releases.pop()
        # An edit that an earlier rollback took out stays out too.
        index.held = {
            path: digest(self._code.get(path)) for path in differing(earlier, self._code)
        } | index.held
        index.undone = [*index.undone, undone.token][-MOST_RELEASES:]
        self._code = earlier
        self._note_told(self._uptake.waiting(earlier))
        note = f"rolled back from release {undone.number} to release {index.releases[-1].number}"
        return self._live(note)._replace(differs=True)

    def scheduled_folder(self) -> str:
        return self._live().folder if self._is_apart else self._settings.layout.root

    def pending(self) -> list[str]:
        """Return the files that the next tick would not take up."""
        return self._uptake.waiting(self._next().code) if self._index.releases else []

    def edited(self) -> set[str]:
        return differing(self._code, self._uptake.saved)

    def save(self) -> None:
        if self._index.releases:
            self._store.save()
        self._watch.written(self._store.index_file)

    @property
    def _is_apart(self) -> bool:
        """Whether the release may stay other than the saved files."""
        return bool(self._index.releases and (self._index.held or self._uptake.is_guarded))

    def _next(self) -> Choice:
        return self._uptake.choose(Choice(self._code, set(self._index.releases[-1].uncommitted)))

    def _note_told(self, waiting: list[str]) -> bool:
        """Return whether the log has yet to say that these files wait."""
        obstacle, before = self._uptake.obstacle, self._index.told
        self._index.told = [obstacle, *waiting] if waiting or obstacle else []
        return self._index.told not in ([], before)

    def _release_all(self) -> Live:
        uptake, index = self._uptake, self._index
        if uptake.unreadable:  # it fails its own model, as the run will say
            return Live(self._settings.layout.root, undone=tuple(index.undone), differs=True)
        index.held, index.told = {}, []
        is_same = bool(index.releases) and uptake.saved == self._code
        if is_same and not index.is_scheduled:
            return self._live()
        uptake.pass_over_commits()
        is_head = is_same and uptake.git and index.releases[-1].label == uptake.git.head
        uncommitted = set() if is_head else uptake.uncommitted({*uptake.saved, *self._code})
        return self._release(Choice(uptake.saved, uncommitted), is_saved=True)

    def _release(self, choice: Choice, is_saved: bool = False) -> Live:
        """Make the code the current release's, and note its commit."""
        index, git = self._index, self._uptake.git
        if is_new := choice.code != self._code or not index.releases:
            self._store.add(choice.code, differing(self._code, choice.code))
            self._code = choice.code
        release = index.releases[-1]
        if git and (is_new or not index.held):
            release.commit = git.head if is_saved or self._uptake.mode == ON_SAVE else index.seen
            release.uncommitted = sorted({*choice.uncommitted, *index.held})
        is_told = is_new and index.is_scheduled and len(index.releases) > 1
        return self._live(f"release {release.number}: {named(release.changed)}" if is_told else "")

    def _live(self, note: str = "") -> Live:
        releases, undone = tuple(self._index.releases), tuple(self._index.undone)
        return Live(self._store.unpack(releases[-1], self._code), releases, undone, note)

    def _pin(self) -> None:
        """Take into the release the modules that its sources have imported by other ways than a statement."""
        index, uptake = self._index, self._uptake
        has_python = any(path.lower().endswith(".py") for path in self._code)
        if has_python and (pinned := self._store.pinned_in(index.releases[-1], self._code)):
            self._code, index.pinned = self._code | pinned, sorted({*index.pinned, *pinned})
            self._store.write(index.releases[-1], self._code)
            uptake.saved, uptake.unreadable = working_code(self._settings, self._watch, index.pinned)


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


def release_problems(layout: Layout) -> list[str]:
    """Say why the last tick could take up no commit, if so. Its PATH may be other than ours."""
    store = ReleaseStore(layout)
    with suppress(OndatraError, OSError):  # which fails each tick
        store.load()
    obstacle = store.index.told[0] if store.index.told else ""
    return [f"No commit is released, since {obstacle.rstrip('.')}."] if obstacle else []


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
