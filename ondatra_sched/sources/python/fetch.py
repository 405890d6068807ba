"""Calls a Python source's `fetch(state)`, and holds its rows until they are written."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.sources.python.call import items_of
from ondatra_sched.sources.python.memory import Size
from ondatra_sched.sources.python.spool import Spool
from ondatra_sched.sources.python.surroundings import surroundings
from ondatra_sched.warehouse.session import Column, Session

MOST_STATE_BYTES = 1 << 20


@dataclass
class Fetched:
    relation: str  # follows FROM, and gives the rows in fetch order; it has no rowid
    columns: Sequence[Column]  # the held ones if nothing came
    size: Size
    state: dict[str, Any]
    wrote_state: bool


@contextmanager
def fetch_rows(
    session: Session,
    path: str,
    state: dict[str, Any],
    environment: Environment,
    scratch_dir: str,
    held_columns: Sequence[Column] | None,
) -> Iterator[Fetched]:
    """Outside a transaction, from the project's root. `state` is left as it is."""
    draft = deepcopy(state)
    with ExitStack() as cleanup:
        try:
            spool = cleanup.enter_context(closing(Spool(session, scratch_dir, path, held_columns or [])))
            with surroundings(path, environment), closing(items_of(path, draft)) as items:
                spool.take(items)
            relation, columns, rows = spool.finish()
        except OSError as error:
            raise OndatraError(
                f"{path}: cannot keep its rows in {scratch_dir}: {error.strerror}.",
                "Make room on that disk, or check the folder.",
            ) from error
        saved = _as_json(draft, path)
        size = Size(rows, max(len(columns), len(held_columns or ())), spool.row_bytes())
        yield Fetched(relation, columns, size, saved, saved != state)


def _as_json(state: dict[str, Any], path: str) -> dict[str, Any]:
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
    saved: dict[str, Any] = json.loads(text)
    return saved


def _refuse_other_keys(value: object) -> None:
    """JSON would turn the key 1 into "1", and the next fetch would not find it."""
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the key {key!r} is not text")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for inner in value:
            _refuse_other_keys(inner)
