"""The `-- @name: value` comments of a model (`# @name: value` in Python)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.project.durations import DURATION_HINT, seconds_in

KINDS = ["table", "view", "append", "merge", "scd2"]
HISTORY_KINDS = ("append", "merge", "scd2")
_CHECKS = ("constraint", "warning", "alert")
_REPEATABLE = (*_CHECKS, "export", "push", "reads", "was", "description")
_NAMES = ["kind", "unique_key", "every", "fresh", *_REPEATABLE]
_DIRECTIVE = re.compile(r"[\s#/*-]*@(?: +(?=[a-z_]+:))?([\w-]+)\s*([:=]?)\s*(.*?)\s*(?:\*/)?\s*$")
_KEY = re.compile(r'"((?:[^"]|"")+)"|([^,\s][^,]*)')


class Check(NamedTuple):
    text: str
    line: int
    blocks: bool  # a constraint; otherwise the rows are published
    alerts: bool = False  # it publishes, and yet sends an alert


class Freshness(NamedTuple):
    column: str  # empty: the time of the last change of the model's rows counts
    limit: str  # as written
    seconds: float
    line: int


@dataclass
class Directives:
    kind: str = "table"
    unique_key: tuple[str, ...] = ()
    key_line: int = 0
    checks: list[Check] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)
    every: str = ""
    every_seconds: float = 0
    pushes: list[str] = field(default_factory=list)  # CONNECTION.TABLE or CONNECTION.SCHEMA.TABLE, as written
    reads: list[str] = field(default_factory=list)  # the models and files that a Python source reads
    was: list[str] = field(default_factory=list)  # its former names
    fresh: Freshness | None = None
    description: str = ""


def parse_directives(comments: Iterable[tuple[int, str]], path: str) -> Directives:
    """`comments` are the lines of a model's comments, each with its number."""
    found = Directives()
    seen = set()
    for line, comment in comments:
        if not (directive := _DIRECTIVE.match(comment)):
            continue
        name, value, where = directive[1].lower(), directive[3], f"{path}:{line}"
        if name not in _NAMES:
            from difflib import get_close_matches

            if not (directive[2] or get_close_matches(name, _NAMES, cutoff=0.75)):
                continue  # a note to a colleague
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
    if name in _CHECKS:
        found.checks.append(Check(value, line, name == "constraint", name == "alert"))
        return
    if name == "description":
        found.description = f"{found.description} {value}".lstrip()
        return
    value = re.sub(r"\s+(--|#)\s.*", "", value)
    if name == "kind":
        found.kind = value.strip("'\";").lower()
        if found.kind not in KINDS:
            raise OndatraError(f"{where}: unknown kind {value}.", nearest_hint(found.kind, KINDS, "kinds"))
    elif name == "unique_key":
        found.key_line = line
        found.unique_key = tuple(_listed(value.strip("[]();")))
        if not found.unique_key:
            raise OndatraError(f"{where}: @unique_key names no column.", "Write it as @unique_key: COLUMN.")
    elif name == "export":
        if re.search(r"\.\w+['\"]?\s*,", value):
            raise OndatraError(f"{where}: @export names several files.", "Give each a line of its own.")
        found.exports.append(value.strip("'\""))
    elif name == "push":
        found.pushes.append(value.strip("';"))
    elif name in ("reads", "was"):
        getattr(found, name).extend(_listed(value))
    elif name == "fresh":
        found.fresh = _freshness(value.strip("';"), where, line)
    else:
        found.every = value.strip("'\"")
        found.every_seconds = seconds_in(found.every) or 0
        if not found.every_seconds:
            raise OndatraError(f"{where}: @every is {value}, not a length of time.", DURATION_HINT)


def _listed(value: str) -> list[str]:
    return [quoted.replace('""', '"') or bare.strip(" '") for quoted, bare in _KEY.findall(value)]


def _freshness(value: str, where: str, line: int) -> Freshness:
    """Read `2h`, or `ordered_at 2h`."""
    column, limit = "", value.strip('"')
    if not seconds_in(limit) and (parts := re.fullmatch(r'("(?:[^"]|"")+"|[^\s,]+)[\s,]+(.*)', value)):
        column, limit = _listed(parts[1])[0], parts[2]
    if not (seconds := seconds_in(limit)):
        raise OndatraError(
            f"{where}: @fresh is {value}, not a length of time, or a column and a length of time.",
            "Write @fresh: 2h, or @fresh: ordered_at 2h.",
        )
    return Freshness(column, limit, seconds, line)
