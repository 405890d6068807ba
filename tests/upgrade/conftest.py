import io
import subprocess
import sys
import tarfile

import pytest

from tests.schedule.machines import unavailable
from tests.support import REPOSITORY

RELEASE = "0266005"
SCRIPT = """#!{python}
import sys
sys.path[:0] = {path!r}
from ondatra_sched.__main__ import main
sys.exit(main())
"""


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the package as it was released."""
    argv = ["git", "-C", REPOSITORY, "archive", RELEASE, "ondatra_sched", "templates"]
    try:
        archive = subprocess.run(argv, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        unavailable(f"it needs git, and a clone that has the commit {RELEASE}: try git fetch --unshallow")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    (folder / "templates").rename(folder / "ondatra_sched/templates")
    return folder


class Program:
    """An installed `ondatrasql`, which an upgrade replaces in its place, as pip does."""

    def __init__(self, path, code):
        self.path = path
        path.parent.mkdir()
        self._install([str(code)])

    def upgrade(self):
        self._install([])

    def __call__(self, project, *arguments):
        done = subprocess.run([self.path, *arguments], cwd=project.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _install(self, path):
        self.path.write_text(SCRIPT.format(python=sys.executable, path=path))
        self.path.chmod(0o755)


@pytest.fixture
def program(released, tmp_path):
    if sys.platform == "win32":
        pytest.skip("the program is a script with a #! line")
    return Program(tmp_path / "bin/ondatrasql", released)
