"""Writes a file so that readers see the old one or the new one, never a part."""

import os
import time

# Windows refuses to replace a file that is open, if only for a moment, as in a reader or a virus scanner.
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0) if os.name == "nt" else ()


class Replacing:
    """`with Replacing(path) as draft:` write to `draft`; it takes the place of `path` if all goes well."""

    def __init__(self, path: str, *, durable: bool = True) -> None:
        folder, name = os.path.split(os.path.abspath(path))
        self._path = path
        self._draft = os.path.join(folder, f".{name}.{os.getpid()}.tmp")
        self._durable = durable

    def __enter__(self) -> str:
        os.makedirs(os.path.dirname(self._draft), exist_ok=True)
        return self._draft

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                if self._durable:
                    with open(self._draft, "rb+") as file:
                        os.fsync(file.fileno())
                replace_no_less_private(self._draft, self._path)
        finally:
            if os.path.exists(self._draft):
                os.unlink(self._draft)


def write_atomically(path: str, content: bytes, *, durable: bool = True, private: bool = False) -> None:
    """Only this user may read a `private` file, from its first byte on."""
    mode = 0o600 if private else 0o666
    with (
        Replacing(path, durable=durable) as draft,
        open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file,
    ):
        file.write(content)


def replace_no_less_private(draft: str, path: str) -> None:
    """Whoever was kept from reading the old file is kept from the new one."""
    try:  # noqa: SIM105 (contextlib is too slow to import here)
        os.chmod(draft, os.stat(draft).st_mode & (os.stat(path).st_mode | 0o700) & 0o777)
    except OSError:
        pass  # there is no old file, or its disk has no modes
    for seconds in _PAUSES:
        try:
            return os.replace(draft, path)
        except PermissionError:
            time.sleep(seconds)
    return os.replace(draft, path)
