"""The `-- @name: value` comments of a model (`# @name: value` in Python)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.project.durations import DURATION_HINT, seconds_in

KINDS = ["table", "view", "append", "merge", "scd2"]
HISTORY_KINDS = ("append", "merge", "scd2")
_NAMES = ["kind", "unique_key", "constraint", "warning", "export", "every"]
_REPEATABLE = ("constraint", "warning", "export")
_DIRECTIVE = re.compile(r"[\s#/*-]*@(?: +(?=[a-z_]+:))?([\w-]+)\s*[:=]?\s*(.*?)\s*(?:\*/)?\s*$")
_KEY = re.compile(r'"((?:[^"]|"")+)"|([^,\s][^,]*)')


class Check(NamedTuple):
    text: str
    line: int
    blocks: bool  # a constraint; otherwise a warning


@dataclass
class Directives:
    kind: str = "table"
    unique_key: tuple[str, ...] = ()
    key_line: int = 0
    checks: list[Check] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)
    every: str = ""
    every_seconds: float = 0


def parse_directives(comments: Iterable[tuple[int, str]], path: str) -> Directives:
    """`comments` are the lines of a model's comments, each with its number."""
    found = Directives()
    seen = set()
    for line, comment in comments:
        if not (directive := _DIRECTIVE.match(comment)):
            continue
        name, value, where = directive[1].lower(), directive[2], f"{path}:{line}"
        if name not in _NAMES:
            raise OndatraError(
                f"{where}: unknown directive @{directive[1]}.", nearest_hint(name, _NAMES, "directives")
            )
        if not value:
            raise OndatraError(f"{where}: @{name} has no value.", f"Write it as @{name}: VALUE.")
        if name in seen and name not in _REPEATABLE:
            raise OndatraError(f"{where}: @{name} is given twice.", "Keep one.")
        seen.add(name)
        _set(found, name, value, where, line)
    if found.kind in ("merge", "scd2") and not found.unique_key:
        raise OndatraError(
            f"{path}: a {found.kind} model needs a key.", "Add a directive @unique_key: COLUMN."
        )
    return found


def _set(found: Directives, name: str, value: str, where: str, line: int) -> None:
    if name in ("constraint", "warning"):
        found.checks.append(Check(value, line, name == "constraint"))
        return
    value = re.sub(r"\s+(--|#)\s.*", "", value)
    if name == "kind":
        found.kind = value.strip("'\";").lower()
        if found.kind not in KINDS:
            raise OndatraError(f"{where}: unknown kind {value}.", nearest_hint(found.kind, KINDS, "kinds"))
    elif name == "unique_key":
        found.key_line = line
        keys = _KEY.findall(value.strip("[]();"))
        found.unique_key = tuple(quoted.replace('""', '"') or bare.strip(" '") for quoted, bare in keys)
        if not found.unique_key:
            raise OndatraError(f"{where}: @unique_key names no column.", "Write it as @unique_key: COLUMN.")
    elif name == "export":
        if re.search(r"\.\w+['\"]?\s*,", value):
            raise OndatraError(f"{where}: @export names several files.", "Give each a line of its own.")
        found.exports.append(value.strip("'\""))
    else:
        found.every = value.strip("'\"")
        found.every_seconds = seconds_in(found.every) or 0
        if not found.every_seconds:
            raise OndatraError(f"{where}: @every is {value}, not a length of time.", DURATION_HINT)
