"""Runs a source's code, and reports its failures with its own traceback."""

import os
import sys
from collections.abc import Generator, Iterable, Mapping
from inspect import iscoroutine
from pathlib import Path
from traceback import StackSummary, TracebackException
from types import ModuleType
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.text import read_text
from ondatra_sched.sources.python.spool import is_batch

_MODULE = "_ondatra_source"
_SHAPE = "Write `def fetch(state):`, and yield a dict for each row."


def items_of(path: str, state: dict[str, Any]) -> Generator[Any, None, None]:
    """What the source's `fetch(state)` yields."""
    text, file = read_text(path, path), os.path.abspath(path)
    module = ModuleType(_MODULE)
    module.__file__, module.__package__ = file, ".".join(Path(path).parent.parts)
    sys.modules[_MODULE] = module  # dataclasses look a class's module up
    try:
        # Compiled from its text each time: cached bytecode misses an edit within the same second.
        exec(compile(text, file, "exec", dont_inherit=True), module.__dict__)
        fetch = getattr(module, "fetch", None)
        if not callable(fetch):
            raise OndatraError(
                f"{path} has no function fetch.", f"{_SHAPE} If it is a helper, start its name with _."
            )
        yield from _as_items(fetch(state), path)
    except (OndatraError, GeneratorExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise _failure(error, path, file) from None
    finally:
        del sys.modules[_MODULE]


def _as_items(result: object, path: str) -> Iterable[Any]:
    if isinstance(result, Mapping) or is_batch(result):
        return [result]
    if isinstance(result, Iterable):
        return result
    if iscoroutine(result):
        result.close()
    raise OndatraError(f"{path}: fetch() returned {type(result).__name__}, not rows.", _SHAPE)


def _failure(error: BaseException, path: str, file: str) -> OndatraError:
    report = TracebackException.from_exception(error)
    frames = [
        frame
        for frame in report.stack
        if frame.filename != __file__ and not frame.filename.startswith("<frozen importlib")
    ]
    report.stack = StackSummary.from_list(frames)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    if isinstance(error, SyntaxError) and error.filename == file:
        lines.append(error.lineno)
    where = f"{path}:{lines[-1]}" if lines else path
    # The history and the status show only the first line.
    cause = next(line for line in report.format_exception_only() if line[0] != " ").partition("\n")[0]
    what = f"called sys.exit({error.code!r})." if isinstance(error, SystemExit) else f"failed: {cause}"
    hint = "Nothing was written, and its state is as it was."
    if isinstance(error, ModuleNotFoundError):
        hint = f"Install its package for the Python that runs ondatrasql: {sys.executable}"
    elif isinstance(error, TypeError) and not frames:
        hint = _SHAPE
    root = file.removesuffix(os.path.normpath(path))
    trace = "".join(report.format()).replace(f'File "{root}', 'File "').rstrip()
    return OndatraError(f"{where}: the source {what}\n{trace}", hint)
