"""Finds a project's root and says where its files go. On the idle path: `os` only."""

import os

from ondatra_sched.errors import WRONG_USAGE, OndatraError

SETTINGS_FILE = "ondatra.toml"
STATE_FOLDER = ".ondatra"
ID_FILE = os.path.join(STATE_FOLDER, "project-id")


class Layout:
    """Absolute paths of one project."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.code = root  # where models, config/ and scripts are read from: the root, or a stored release
        self.name = os.path.basename(root) or root
        self.settings_file = os.path.join(root, SETTINGS_FILE)
        self.id_file = os.path.join(root, ID_FILE)
        self.env_file = os.path.join(root, ".env")
        self.volume = os.environ.get(
            "ONDATRA_STATE_DIR", ""
        )  # in a container, which cannot keep what it writes
        self.read_only = bool(self.volume) or not os.access(root, os.W_OK)
        self.state_dir = os.path.join(
            root, self.volume or (_user_state_dir(root) if self.read_only else STATE_FOLDER)
        )

    def state_file(self, name: str) -> str:
        return os.path.join(self.state_dir, name)

    def with_code(self, folder: str) -> "Layout":
        from copy import copy

        other = copy(self)
        other.code = folder
        return other

    def for_plan(self) -> "Layout":
        """Return a layout with a state folder of its own, so that a plan disturbs no tick."""
        other = self.with_code(self.code)
        other.state_dir = self.state_file("plan")
        return other

    @property
    def plan_file(self) -> str:
        return self.state_file(os.path.join("plan", "tables.duckdb"))

    def database(self, setting: "str | None") -> str:
        """The warehouse's path, given the `database` setting."""
        name = os.path.expanduser(setting or "warehouse.duckdb")
        # A project that was built where it lies never gets a second warehouse, which nobody would read.
        is_elsewhere = self.volume or (self.read_only and not os.path.exists(os.path.join(self.root, name)))
        return os.path.normpath(os.path.join(self.state_dir if is_elsewhere else self.root, name))

    def make_state_dir(self) -> None:
        ignore_file = self.state_file(".gitignore")
        if not os.path.exists(ignore_file):
            if not self.read_only:
                os.stat(self.root)  # a project that was moved in mid-run is not made anew
            os.makedirs(self.state_dir, exist_ok=True)
            with open(ignore_file, "w", encoding="utf-8") as file:
                file.write("*\n!project-id\n")

    def relative(self, path: str) -> str:
        """A path as messages show it: from the root where it lies inside."""
        inside = self.root + os.sep
        return path[len(inside) :].replace(os.sep, "/") if path.startswith(inside) else path


def is_root(folder: str) -> bool:
    return (
        os.path.isdir(os.path.join(folder, "models"))
        or os.path.isfile(os.path.join(folder, SETTINGS_FILE))
        or os.path.isfile(os.path.join(folder, ID_FILE))
    )


def find_layout(named: "str | None" = None) -> Layout:
    """The project in the folder `named`, or else the nearest at or above the working directory."""
    try:
        start = folder = os.path.realpath(named or os.curdir)
    except FileNotFoundError:
        raise OndatraError("The working directory has been deleted.", "Change to another.") from None
    while not is_root(folder):
        if os.path.isdir(folder) and not os.access(folder, os.X_OK):
            raise OndatraError(f"This user may not look into {folder}.", "Check its permissions.")
        parent = os.path.dirname(folder)
        if named or parent == folder:
            raise OndatraError(
                f"No project in {start}{'' if named else ' or above it'}: "
                f"a project has a models/ folder or an {SETTINGS_FILE}.",
                "Start one with `ondatrasql init`, or name its folder with --project DIR.",
                WRONG_USAGE,
            )
        folder = parent
    return Layout(folder)


def path_hash(root: str) -> str:
    """Eight hex digits that stand for a folder."""
    from hashlib import sha256

    return sha256(os.fsencode(root)).hexdigest()[:8]


def user_state_home() -> str:
    from platformdirs import user_state_dir

    return user_state_dir("ondatra-sched", appauthor=False)


def _user_state_dir(root: str) -> str:
    return os.path.join(user_state_home(), "projects", path_hash(root))
