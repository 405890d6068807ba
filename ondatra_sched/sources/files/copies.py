"""Makes scratch copies of the parts of files that DuckDB cannot read where they lie."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.versions import File


class Piece(NamedTuple):
    """Stands for the part of a file from the byte `start` on."""

    file: File
    start: int = 0

    @property
    def key(self) -> tuple[int, int]:
        return self.file.index, self.start

    @property
    def size(self) -> int:
        return self.file.size - self.start


class Copies:
    def __init__(self) -> None:
        self._folder = ""
        self.written = 0
        self.paths: dict[tuple[int, int], str] = {}

    def write(self, piece: Piece, content: Iterable[bytes]) -> str:
        """Write a copy under the `key=value` folders of the file's path, which DuckDB makes columns of."""
        folders = re.split(r"[/\\]", os.path.splitdrive(piece.file.path)[1])[:-1]
        partitions = [name for name in folders if "=" in name]
        self.paths[piece.key] = self.scratch(content, *partitions)
        return self.paths[piece.key]

    def scratch(self, content: Iterable[bytes], *folders: str) -> str:
        self.written += 1
        try:
            self._folder = self._folder or tempfile.mkdtemp(prefix="ondatra-")
            path = os.path.join(self._folder, *folders, str(self.written))
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as copy:
                copy.writelines(content)
        except OSError as error:
            raise OndatraError(
                f"Cannot write a scratch file in {tempfile.gettempdir()}: {error.strerror}.",
                "Make room there, or set TMPDIR to another folder.",
            ) from error
        return path

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
