"""Calls a Python source's `fetch(state)`, and holds its rows until they are written."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from ondatra_sched.project.environment import Environment
from ondatra_sched.sources.python.process import Call, clear_scratch, run_source
from ondatra_sched.sources.python.rows import Fetched as Fetched
from ondatra_sched.sources.python.rows import fetched_rows
from ondatra_sched.warehouse.session import Column, Session


@contextmanager
def fetch_rows(
    session: Session,
    path: str,
    state: dict[str, Any],
    environment: Environment,
    scratch_dir: str,
    held_columns: Sequence[Column] | None,
) -> Iterator[Fetched]:
    """Run a source from the project's root, outside a transaction."""

    def hear(line: str) -> None:
        if sys.stderr:
            print(environment.redact(line), file=sys.stderr, flush=True)

    clear_scratch(scratch_dir)
    call = Call(os.getcwd(), os.getcwd(), path, state, environment.variables(), scratch_dir)
    with (
        closing(run_source(call, hear, hear)) as fetch,
        fetched_rows(session, fetch, held_columns) as fetched,
    ):
        yield fetched
