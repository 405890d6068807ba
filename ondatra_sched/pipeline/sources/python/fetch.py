"""Calls a Python source's `fetch(state)` and keeps its rows in a temporary table."""

import copy
import json
import os
import runpy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ondatra_sched.project.environment import Environment
from ondatra_sched.warehouse.quoting import literal
from ondatra_sched.warehouse.session import Column, Session


@dataclass
class Fetched:
    relation: str  # a temporary table, in fetch order; `Session.drop_scratch` removes it
    columns: Sequence[Column]  # none if there was no row and no column is held
    rows: int
    state: dict[str, Any]
    wrote_state: bool


def fetch_rows(
    session: Session,
    path: str,
    state: dict[str, Any],
    environment: Environment,
    scratch_dir: str,
    held_columns: Sequence[Column] | None,
) -> Fetched:
    new_state = copy.deepcopy(state)
    os.makedirs(scratch_dir, exist_ok=True)
    spool = os.path.join(scratch_dir, "fetch.json")
    with open(spool, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in runpy.run_path(path)["fetch"](new_state))
    relation, rows = session.scratch(f"FROM read_json({literal(spool)})")
    os.remove(spool)
    return Fetched(relation, session.columns(f"FROM {relation}"), rows, new_state, new_state != state)
