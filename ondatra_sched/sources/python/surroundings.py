"""What a source sees of this process while it runs. All of it is put back afterwards."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from importlib import invalidate_caches
from pathlib import Path

from ondatra_sched.project.environment import Environment
from ondatra_sched.runs.capture import printing_without_secrets


@contextmanager
def surroundings(path: str, environment: Environment) -> Iterator[None]:
    """`path` is the source's, from the project's root, which is the working directory."""
    folders = [os.path.abspath(folder) for folder in Path(path).parents]
    with (
        chdir(os.getcwd()),
        _variables(environment.from_file),
        _importable(folders),
        printing_without_secrets(environment.redact),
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
