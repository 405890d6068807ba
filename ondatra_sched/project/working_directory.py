"""DuckDB resolves paths from the process's working directory, so threads take turns at a project's root."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from threading import RLock

TURN = RLock()  # whoever relies on the working directory holds it


@contextmanager
def working_directory(root: str) -> Iterator[None]:
    with TURN, chdir(root):
        yield
