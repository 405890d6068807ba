"""What a source sees of this process while it runs. All of it is put back afterwards."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, TextIO

from ondatra_sched.project.environment import Environment

_STDOUT, _STDERR = 1, 2
_MOST_WAITING_BYTES = 1 << 20


@contextmanager
def surroundings(path: str, environment: Environment) -> Iterator[None]:
    """`path` is the source's, from the project's root, which is the working directory."""
    folders = [os.path.abspath(folder) for folder in Path(path).parents]
    with (
        chdir(os.getcwd()),
        _variables(environment.from_file),
        _importable(folders),
        _printing_to_stderr(environment.redact),
    ):
        yield


@contextmanager
def _variables(from_file: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update({name: value for name, value in from_file.items() if name not in os.environ})
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


@contextmanager
def _importable(folders: list[str]) -> Iterator[None]:
    search_path, no_bytecode, loaded = list(sys.path), sys.dont_write_bytecode, set(sys.modules)
    # Last, so that `import stripe` in stripe.py finds the library.
    sys.path += folders
    sys.dont_write_bytecode = True
    invalidate_caches()
    try:
        yield
    finally:
        # The project's own modules are read again next time; libraries stay, as many cannot load twice.
        new = sys.modules.keys() - loaded
        own = {name for name in new if "." not in name and _lies_in(sys.modules[name], folders)}
        for name in new:
            if name.partition(".")[0] in own:
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = search_path, no_bytecode


def _lies_in(module: object, folders: list[str]) -> bool:
    spec = getattr(module, "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(os.path.dirname(place) in folders for place in places)


@contextmanager
def _printing_to_stderr(redact: Callable[[str], str]) -> Iterator[None]:
    """Stdout may be JSON. Child processes and C libraries write to its descriptor, so that moves too."""
    sink = _Redacting(sys.stderr, redact)
    stream = io.TextIOWrapper(sink, "utf-8", "backslashreplace", newline="\n", write_through=True)
    sys.stdout.flush()
    stdout = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(stream), redirect_stderr(stream):
            yield
    finally:
        sink.flush()
        sys.stdout.flush()
        os.dup2(stdout, _STDOUT)
        os.close(stdout)


class _Redacting(io.BufferedIOBase):
    """Waits for the end of a line, so that a secret written in pieces is seen whole."""

    name = "<stderr>"

    def __init__(self, target: TextIO, redact: Callable[[str], str]) -> None:
        self._target = target
        self._redact = redact
        self._waiting = bytearray()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return _STDERR

    def write(self, data: Any) -> int:
        self._waiting += data
        if self._waiting.endswith(b"\n") or len(self._waiting) > _MOST_WAITING_BYTES:
            self.flush()
        return len(data)

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, bytearray()
        if waiting:
            self._target.write(self._redact(waiting.decode(errors="backslashreplace")))
            self._target.flush()
