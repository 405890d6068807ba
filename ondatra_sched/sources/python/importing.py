"""Imports a project's own modules in a source's process, and records which they were.

A module is read from the code folder, which may be a stored release, but its `__file__` is under the root.
"""

import json
import linecache
import os
import sys
from importlib import machinery
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from types import CodeType, ModuleType

import ondatra_sched
from ondatra_sched.digest import digest

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)


class ProjectCode:
    """`record` is the file that gets a line of JSON for each import, from a pool's workers too."""

    def __init__(self, root: str, code: str, record: str) -> None:
        self.root = os.path.join(os.path.abspath(root), "")
        self._code = os.path.join(os.path.abspath(code), "")
        self._record = record

    def install(self) -> None:
        sys.path_hooks.insert(0, self._finder)
        sys.path_importer_cache.clear()

    def load_source(self, path: str) -> ModuleType:
        """Run a source's file as the module that its path names, so that a pool's workers can import it."""
        parts = path.rpartition(".")[0].split("/")
        # They go last, so that `import stripe` in stripe.py finds the library.
        sys.path += [os.path.join(self.root[:-1], *parts[:depth]) for depth in reversed(range(len(parts)))]
        spec = self.spec(".".join(parts), os.path.join(self._code, *path.split("/")))
        sys.modules[spec.name] = module = module_from_spec(spec)
        assert spec.loader
        spec.loader.exec_module(module)
        return module

    def owns(self, path: str) -> bool:
        """Tell whether a path is the project's. Python and its packages may lie under the root too."""
        path = os.path.join(path, "")
        others = (os.path.join(os.path.dirname(module.__file__ or ""), "") for module in (os, ondatra_sched))
        return (
            path.startswith(self.root)
            and not path.startswith(tuple(others))
            and _LIBRARY_FOLDERS.isdisjoint(path.removeprefix(self.root).split(os.sep))
        )

    def spec(self, name: str, stored: str) -> machinery.ModuleSpec:
        """Read and record the module in a file of the code folder."""
        with open(stored, "rb") as file:
            content = file.read()
        with open(self._record, "a", encoding="ascii") as record:
            path = stored.removeprefix(self._code).replace(os.sep, "/")
            record.write(json.dumps([path, digest(content)]) + "\n")
        if stored.endswith(tuple(machinery.EXTENSION_SUFFIXES)):
            spec = spec_from_file_location(name, stored)
        else:
            loader = _Loader(name, self.under_root(stored), content)
            spec = spec_from_file_location(name, loader.path, loader=loader)
        assert spec
        return spec

    def under_root(self, stored: str) -> str:
        return self.root + stored.removeprefix(self._code)

    def in_code(self, path: str) -> str:
        return self._code + path.removeprefix(self.root)

    def _finder(self, folder: str) -> machinery.FileFinder:
        folder = os.path.abspath(folder)
        if not self.owns(folder) or os.path.isfile(folder):
            raise ImportError("not a folder of the project")
        return _Finder(self, os.path.join(folder, ""))


class _Finder(machinery.FileFinder):
    """Finds the modules of a folder under the root, in the code folder."""

    def __init__(self, project: ProjectCode, folder: str) -> None:
        super().__init__(project.in_code(folder), *_LOADERS)
        self._project = project
        self._folder = folder

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        project = self._project
        spec = super().find_spec(fullname, target)
        if not (spec and spec.origin) and project.in_code(self._folder) != self._folder:
            spec = self._pin(fullname) or spec
        if spec and spec.origin:
            return project.spec(fullname, spec.origin)
        if spec and spec.submodule_search_locations:  # a folder with no __init__.py
            spec.submodule_search_locations = [self._folder + fullname.rpartition(".")[2]]
        return spec

    def _pin(self, name: str) -> machinery.ModuleSpec | None:
        """Add to a release a module that it lacks, since no import statement names it."""
        spec = machinery.FileFinder(self._folder, *_LOADERS).find_spec(name)
        if spec and spec.origin:
            from ondatra_sched.project.atomic import write_atomically

            with open(spec.origin, "rb") as file:
                spec.origin = self._project.in_code(spec.origin)
                os.makedirs(os.path.dirname(spec.origin), exist_ok=True)
                write_atomically(spec.origin, file.read())
        return spec


class _Loader(machinery.SourceFileLoader):
    """Compiles the text each time, since cached bytecode misses an edit within the same second."""

    def __init__(self, name: str, path: str, content: bytes) -> None:
        super().__init__(name, path)
        self._content = content

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self._content, self.path, "exec", dont_inherit=True)
        # A traceback shows the lines that ran, which the file under the root may no longer have.
        lines = [f"{line}\n" for line in decode_source(self._content).split("\n")]
        linecache.cache[self.path] = (len(self._content), None, lines, self.path)
        return code
