"""`@constraint` and `@warning`."""

from collections.abc import Sequence
from dataclasses import dataclass

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.directives import Check
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.session import Column, Session


@dataclass(frozen=True)
class ParsedCheck:
    check: Check
    model: str | None = None
    condition: str | None = None


def parse_check(check: Check, path: str) -> ParsedCheck:
    return ParsedCheck(check, condition=check.text)


def run_checks(
    session: Session,
    table: str,
    columns: Sequence[Column],
    rows: int,
    kind: str,
    checks: list[ParsedCheck],
    change: Change | None,
    path: str,
    warned: bool,
) -> list[str]:
    warnings = []
    for parsed in checks:
        if count := session.value(f"SELECT count(*) FROM {table} WHERE NOT ({parsed.condition})"):
            text = f"{path}:{parsed.check.line}: {count} rows fail {parsed.check.text}"
            if parsed.check.blocks:
                raise OndatraError(text)
            warnings.append(text)
    return warnings
