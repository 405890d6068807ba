"""Asks git about the project's files. It changes none of them."""

import os
from collections.abc import Collection

from ondatra_sched.errors import OndatraError
from ondatra_sched.releases.code import decoded
from ondatra_sched.runs.snapshot import Watch

DETACHED = "HEAD"

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_LONGEST_SECONDS = 60
_MOST_ARGUMENTS = 100  # Windows limits the length of a command


def is_in_repository(folder: str) -> bool:
    parent = os.path.dirname(folder)
    return os.path.exists(os.path.join(folder, ".git")) or (parent != folder and is_in_repository(parent))


class Git:
    """Paths are from the project's root, which may lie below the repository's."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._trees: dict[str, dict[str, str]] = {}
        asked = ("--absolute-git-dir", "--git-common-dir", "HEAD", "--symbolic-full-name", "HEAD")
        self._folder, common, self.head, self.branch = self._run("rev-parse", *asked).splitlines()
        self._common = os.path.join(root, common)
        self.is_merging = any(os.path.exists(os.path.join(self._folder, name)) for name in _UNDER_WAY)

    def watch(self, watch: Watch, branch: str) -> None:
        """Watch what a commit, a checkout or a merge changes, so that an idle tick starts no git."""
        for name in ("HEAD", *_UNDER_WAY):
            watch.stamp(os.path.join(self._folder, name))
        for name in (branch, self.branch, "packed-refs", "reftable/tables.list"):
            watch.stamp(os.path.join(self._common, name))

    def tracks_models(self) -> bool:
        return any(path.startswith("models/") for path in self._blobs(self.head))

    def tip(self, branch: str) -> str:
        """Return the last commit of a branch."""
        return (
            self.head
            if branch in (self.branch, DETACHED)
            else self._run("rev-parse", "--verify", branch).strip()
        )

    def uncommitted(self, paths: Collection[str]) -> set[str]:
        """Return those that are not as HEAD has them. A link is judged by the file that it leads to.

        It goes by content, since `git status` trusts a file's size and time.
        """
        root, blobs = os.path.join(self._root, ""), self._blobs(self.head) if paths else {}
        gone = {path for path in paths if not os.path.isfile(root + path)}
        real = {
            p: os.path.realpath(root + p).removeprefix(root).replace(os.sep, "/") for p in {*paths} - gone
        }
        left = [path for path in real if real[path] in blobs]
        for filters in ([], ["--no-filters"]):  # a commit may hold the line endings that git would convert
            parts = (left[start : start + _MOST_ARGUMENTS] for start in range(0, len(left), _MOST_ARGUMENTS))
            found = [
                blob for part in parts for blob in self._run("hash-object", *filters, "--", *part).split()
            ]
            left = [path for path, blob in zip(left, found, strict=True) if blob != blobs[real[path]]]
        return {*left, *(gone & blobs.keys()), *(path for path in real if real[path] not in blobs)}

    def changed(self, old: str, new: str) -> set[str]:
        return {path for path, _ in self._blobs(old).items() ^ self._blobs(new).items()}

    def contents(self, commit: str, paths: Collection[str]) -> dict[str, str]:
        """Return those that a commit has, as a checkout would write them."""
        there = [path for path in paths if path in self._blobs(commit)]
        return {path: self._run("cat-file", "--filters", f"{commit}:./{path}") for path in there}

    def _blobs(self, commit: str) -> dict[str, str]:
        """Return the id of each plain file of a commit."""
        if commit not in self._trees:
            entries = (
                entry.partition("\t") for entry in self._run("ls-tree", "-r", "-z", commit).split("\0")
            )
            self._trees[commit] = {path: about.split()[2] for about, _, path in entries if about[:3] == "100"}
        return self._trees[commit]

    def _run(self, *arguments: str) -> str:
        import subprocess

        # A hook's variables name its repository by a relative path.
        own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        variables = {name: value for name, value in os.environ.items() if name not in own}
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self._root,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_LONGEST_SECONDS,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise OndatraError(f"git cannot be run: {error}") from None
        if done.returncode:
            raise OndatraError(f"git failed: {decoded(done.stderr).strip().partition(chr(10))[0]}")
        return decoded(done.stdout)
