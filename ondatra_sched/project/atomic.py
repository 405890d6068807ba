"""Writes a file so that readers see the old one or the new one, never a part."""

import os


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
                os.replace(self._draft, self._path)
        finally:
            if os.path.exists(self._draft):
                os.unlink(self._draft)


def write_atomically(path: str, content: bytes, *, durable: bool = True) -> None:
    with Replacing(path, durable=durable) as draft, open(draft, "wb") as file:
        file.write(content)
