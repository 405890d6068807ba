"""Chooses which of the saved and committed files a tick takes up."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.settings import ON_COMMIT, ON_SAVE, Settings
from ondatra_sched.releases.code import Code, code_among, differing, with_files, working_code
from ondatra_sched.releases.git import DETACHED, Git, is_in_repository
from ondatra_sched.releases.store import Index
from ondatra_sched.runs.snapshot import Watch

_FILES_SHOWN = 5


class Choice(NamedTuple):
    code: Code
    uncommitted: set[str]  # those of its files that no commit has


class Uptake:
    """Compares a release with the saved files and with git. What it learns, it notes in the index."""

    def __init__(self, settings: Settings, watch: Watch, index: Index) -> None:
        self._settings = settings
        self._layout = settings.layout
        self._watch = watch
        self._index = index
        self.obstacle = ""  # why git cannot tell what is committed
        self.saved, self.unreadable = working_code(settings, watch, index.pinned)

    @cached_property
    def git(self) -> Git | None:
        if self._layout.volume or not is_in_repository(self._layout.root):
            return None
        try:
            git = Git(self._layout.root)
        except OndatraError as error:  # as in a repository with no commit yet
            self.obstacle = error.message if self._index.branch else ""
            return None
        if self._index.is_scheduled:
            git.watch(self._watch, self._index.branch or git.branch)
        return git

    @property
    def mode(self) -> str:
        """The `deploy` setting, or its default."""
        if self._layout.volume:  # a container's image is its release
            return ON_SAVE
        is_tracked = self._index.branch and is_in_repository(self._layout.root)
        return self._settings.deploy or (ON_COMMIT if is_tracked else ON_SAVE)

    @property
    def is_guarded(self) -> bool:
        """Whether there are ticks, for which saving a file is not enough."""
        return self._index.is_scheduled and self.mode != ON_SAVE

    def note_schedule(self) -> None:
        """Note that there are ticks, and the branch that they follow."""
        index = self._index
        index.is_scheduled = True
        if not index.branch and self.git and self.git.tracks_models():
            index.branch, index.seen = self.git.branch, self.git.head

    def pass_over_commits(self) -> None:
        """Keep the commits that the branch has so far from undoing a typed run."""
        if self.git and self._index.branch:
            with suppress(OndatraError):  # the branch may be gone
                self._index.seen = self._tip(self.git)

    def uncommitted(self, paths: set[str]) -> set[str]:
        return self.git.uncommitted(paths) if self.git else set()

    def choose(self, current: Choice) -> Choice:
        """Return the code that a tick would run after the current release's."""
        code, uncommitted = self._offered(current)
        if self._is_hold_over(current.code, code):
            self._index.held.clear()
        code = with_files(code, {*self._index.held, *self.unreadable}, current.code)
        # A job applies when it is saved, and a new one has no released script to protect.
        new = {path for path in self._settings.scripts if path not in code and path in self.saved}
        return Choice(with_files(code, new, self.saved), uncommitted | self.uncommitted(new))

    def waiting(self, code: Code) -> list[str]:
        return sorted(differing(code, self.saved) | self.unreadable)

    def refusal(self) -> str:
        """Return why a typed run should not release the saved files, if there is a reason."""
        if not (self.is_guarded and self.git):
            return ""
        if self.git.is_merging:
            return "a merge or a rebase is in progress"
        if self._is_on_branch(self.git):
            return ""
        here = "a detached HEAD" if self.git.branch == DETACHED else _short(self.git.branch)
        return f"they are on {here}, and it was installed on {_short(self._index.branch)}"

    def why_waiting(self, paths: list[str]) -> str:
        how = f"type `ondatrasql run{' --force' if self.refusal() else ''}` to release them"
        if self.obstacle:
            how = f"no commit is released, since {self.obstacle}; meanwhile, {how}"
        elif self._index.held.keys() & paths:
            how = f"they were rolled back; edit them again, or {how}"
        elif self.mode == ON_COMMIT and self.refusal():
            how = f"{self.refusal()}; merge them, or {how}"
        elif self.mode == ON_COMMIT:
            how = f"they are not committed; commit them, or {how}"
        return f"edits wait for release ({named(paths) or 'any new commit'}): {how}"

    def _offered(self, current: Choice) -> Choice:
        """Return what `deploy` lets in, whether or not it was rolled back."""
        git = self.git
        if git and git.is_merging:
            return current
        if self.mode == ON_SAVE and self.saved != current.code:
            return Choice(self.saved, self.uncommitted({*self.saved, *current.code}))
        if self.mode == ON_COMMIT and git and self._index.branch:
            try:
                return self._committed(git, current)
            except OndatraError as error:
                self.obstacle = error.message
        return current

    def _committed(self, git: Git, current: Choice) -> Choice:
        """Take each file that is saved as it is committed, or that a new commit has changed."""
        index, tip = self._index, self._tip(git)
        if index.branch == DETACHED and git.uncommitted({*current.code, *self.saved}):
            return current
        edits = differing(current.code, self.saved)
        doubted = edits | current.uncommitted
        clean = doubted - git.uncommitted(doubted) if self._is_on_branch(git) else set()
        # A file that was saved while git looked may not be the one that git saw.
        if clean & edits and working_code(self._settings, self._watch, index.pinned)[0] != self.saved:
            return current
        typed = current.uncommitted - edits if self._is_on_branch(git) else set()  # newer than any commit
        code, changed = with_files(current.code, clean, self.saved), self._changed(git, tip) - clean - typed
        taken: set[str] = set()
        # A file that is taken may import another of them.
        while paths := code_among(changed - taken, code, self._settings.scripts):
            code, taken = with_files(code, paths, git.contents(tip, paths)), taken | paths
        index.seen = tip
        return Choice(code, current.uncommitted - clean - taken)

    def _changed(self, git: Git, tip: str) -> set[str]:
        if self._index.seen not in ("", tip):
            with suppress(OndatraError):  # a new clone, or a rewritten history, may lack that commit
                return git.changed(self._index.seen, tip)
        return set()

    def _tip(self, git: Git) -> str:
        try:
            return git.tip(self._index.branch)
        except OndatraError:
            raise OndatraError(
                f"the branch {_short(self._index.branch)} is gone: install the schedule again on the new one"
            ) from None

    def _is_on_branch(self, git: Git) -> bool:
        return self._index.branch in ("", DETACHED, git.branch)

    def _is_hold_over(self, current: Code, offered: Code) -> bool:
        """Tell whether an edit that was rolled back has been changed again, or taken back for good."""
        held = self._index.held
        if any(digest(offered.get(path)) not in (held[path], digest(current.get(path))) for path in held):
            return True
        if not held or held.keys() & differing(current, self.saved):
            return False
        if self.mode != ON_COMMIT or not self.git:
            return True
        # A look at an older commit takes nothing back, since the branch still has the edit.
        is_at_tip = self.git.branch == self._index.branch != DETACHED and not self.git.is_merging
        return is_at_tip and not self.uncommitted(set(held))


def named(paths: list[str]) -> str:
    more = f" and {len(paths) - _FILES_SHOWN} more" if len(paths) > _FILES_SHOWN else ""
    return ", ".join(paths[:_FILES_SHOWN]) + more


def _short(branch: str) -> str:
    return branch.removeprefix("refs/heads/")
