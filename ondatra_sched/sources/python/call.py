"""Calls a source's `fetch` in its own process, and spools the rows."""

import json
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from contextlib import closing
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.failure import SHAPE, SourceFailure
from ondatra_sched.sources.python.importing import ProjectCode
from ondatra_sched.sources.python.spool import Spool, is_batch

MOST_STATE_BYTES = 1 << 20


def call_source(
    project: ProjectCode, path: str, state: dict[str, Any], db: Mapping[str, str] | None, folder: str
) -> dict[str, Any]:
    """Return the result for the parent process, as JSON values."""
    try:
        with closing(Spool(folder, path)) as spool, closing(_items(project, path, state, db)) as items:
            spool.take(items)
            return {"spooled": spool.finish(), "state": _checked(state, path)}
    except KeyboardInterrupt:
        return {"interrupted": True}
    except OndatraError as error:
        traceback = error.traceback if isinstance(error, SourceFailure) else ""
        return {"error": [error.message, error.hint], "traceback": traceback}
    except OSError as error:
        reason = f"{path}: cannot keep its rows in {folder}: {error.strerror}."
        return {"error": [reason, "Make room on that disk, or check the folder."]}


def _items(
    project: ProjectCode, path: str, state: dict[str, Any], db: Mapping[str, str] | None
) -> Generator[Any, None, None]:
    """Yield what `fetch` yields. Only the source's own errors are caught here, as this is a generator."""
    try:
        fetch = getattr(project.load_source(path), "fetch", None)
        if not callable(fetch):
            raise OndatraError(
                f"{path} has no function fetch.", f"{SHAPE} If it is a helper, start its name with _."
            )
        if db and _takes_db(fetch):
            from ondatra_sched.sources.python.reads import open_inputs

            result = fetch(state, open_inputs(db))
        else:
            result = fetch(state)
        yield from _as_items(result, path)
    except (OndatraError, GeneratorExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise SourceFailure(error, project, path) from None


def _takes_db(fetch: Callable[..., object]) -> bool:
    """Tell `fetch(state, db)` from `fetch(state)`, which may also have options with defaults."""
    from inspect import signature

    second = list(signature(fetch).parameters.values())[1:2]
    return any(one.name == "db" or one.default is one.empty for one in second)


def _as_items(result: object, path: str) -> Iterable[Any]:
    if isinstance(result, Mapping) or is_batch(result):
        return [result]
    if isinstance(result, Iterable):
        return result
    if isinstance(result, Coroutine):
        result.close()
    raise OndatraError(f"{path}: fetch() returned {type(result).__name__}, not rows.", SHAPE)


def _checked(state: dict[str, Any], path: str) -> dict[str, Any]:
    """Return the state, if JSON holds it unchanged."""
    hint = "Keep only text, numbers, lists and dicts with text keys in it: a time as .isoformat()."
    try:
        text = json.dumps(state, allow_nan=False)
        _refuse_other_keys(state)
    except (TypeError, ValueError, RecursionError) as error:
        raise OndatraError(f"{path}: its state is not JSON: {error}.", hint) from None
    if len(text) > MOST_STATE_BYTES:
        raise OndatraError(
            f"{path}: its state is {len(text):,} bytes, over the limit of 1 MB.",
            "Keep a cursor in it, and let a @unique_key recognise the rows already held.",
        )
    return state


def _refuse_other_keys(value: object) -> None:
    """Refuse keys that are not text: JSON would turn the key 1 into "1"."""
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the key {key!r} is not text")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for inner in value:
            _refuse_other_keys(inner)
