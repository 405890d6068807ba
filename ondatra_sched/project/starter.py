"""Writes the starter project."""

import os
import time
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from ondatra_sched.errors import OndatraError

# Packaging leaves out files whose names begin with a dot.
_DOTTED = {"gitignore": ".gitignore"}
# A run waits for a file that has just changed, and these are complete.
_SETTLED_SECONDS = 5


def write_starter(folder: str, zone: str) -> dict[str, bool]:
    """Return for each file whether it was written: one that is there already is never touched."""
    written = {}
    for name, content in _templates(files("ondatra_sched.templates") / "project", ""):
        path = os.path.join(folder, *name.split("/"))
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            written[name] = _create(
                path, content.replace(b'timezone = "UTC"', f'timezone = "{zone}"'.encode())
            )
        except OSError as error:
            raise OndatraError(
                f"Cannot write {path}: {error.strerror}.", "Choose a folder that you may write to."
            ) from error
    return written


def _templates(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _templates(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + _DOTTED.get(entry.name, entry.name), entry.read_bytes()


def _create(path: str, content: bytes) -> bool:
    try:
        with open(path, "xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    except OSError:
        if os.path.isfile(path):
            os.unlink(path)  # or the next `init` would keep the half
        raise
    settled = time.time() - _SETTLED_SECONDS
    os.utime(path, (settled, settled))
    return True
