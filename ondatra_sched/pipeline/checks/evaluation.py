"""Runs a model's `@constraint`, `@warning` and `@alert` checks, on its change where that is enough."""

import re
from collections.abc import Iterator, Sequence

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations.keys import any_null, columns_named, matching, repeats, same_key
from ondatra_sched.pipeline.materializations.scd2 import current_rows
from ondatra_sched.pipeline.models.check_syntax import COMPARISONS, ParsedCheck
from ondatra_sched.pipeline.models.directives import Check
from ondatra_sched.pipeline.violations import find_violations
from ondatra_sched.runs.console import counted
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.session import Column, QueryError, Session

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_QUOTED = re.compile(r'(?:"[^"]*")+|\w+')
_SUBQUERY = re.compile(r"\bselect\b|\(\s*from\b", re.IGNORECASE)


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
    """Raises if a constraint fails, and returns the warnings that do.

    With `change`, the table passed the constraints before it, and the warnings too unless `warned`.
    """
    failures: list[str] = []
    warnings: list[str] = []
    for parsed in checks:
        check = parsed.check
        where = f"{path}:{check.line}: {_label(check)}"
        if parsed.function == "row_count":
            holds = all(COMPARISONS[by](rows, bound) for by, bound in parsed.bounds)
            verdict = "" if holds else f": it has {counted(rows, 'row')}"
        else:
            named = columns_named(parsed.columns, columns, where)
            known = change if check.blocks or not warned else None
            verdict = _verdict(session, _violations_query(table, kind, parsed, named, known), parsed, where)
        if verdict:
            (failures if check.blocks else warnings).append(f"{where} failed{verdict}")
    if failures:
        raise OndatraError("\n".join(failures), "Mend the data or the model, or make the check a @warning.")
    return warnings


def failed_alerts(checks: Sequence[Check], warnings: Sequence[str]) -> Iterator[tuple[Check, str]]:
    """Yield each `@alert` that is among the warnings from `run_checks`, with its warning."""
    for check in checks:
        if check.alerts:
            yield from (
                (check, text) for text in warnings if f": {_label(check)} failed" in text.split("\n")[0]
            )


def _label(check: Check) -> str:
    return f"{'constraint' if check.blocks else 'alert' if check.alerts else 'warning'} {check.text}"


def _verdict(session: Session, query: str | None, parsed: ParsedCheck, where: str) -> str:
    try:
        found = find_violations(session, query) if query else None
    except QueryError as error:
        if error.is_out_of_memory:  # no fault of the check's
            raise
        raise OndatraError(f"{where} cannot be run: {error.message}", "Mend the check.") from None
    noun = "repeated value" if parsed.function == "unique" else "row"
    return f" for {counted(found.total, noun)}:{found.shown}" if found else ""


def _violations_query(
    table: str, kind: str, parsed: ParsedCheck, named: Sequence[Column], change: Change | None
) -> str | None:
    """Return a query for the rows that break the check, or None if none can."""
    if change and _reads_other_rows(table, parsed, change):
        change = None
    if change and not change.inserted:
        return None
    whole = f"(FROM {table})"
    new = f"({change.rows(1)})" if change else whole
    if kind == "scd2" and parsed.function in ("unique", "references"):
        whole, new = current_rows(whole), current_rows(new)
    if parsed.function == "unique":
        return repeats(matching(whole, new, same_key(named)) if change else whole, named)
    # The columns that the check names come first, so that they are shown.
    first = ", ".join(identifier(column.name) for column in named)
    shown = f"{first}, * EXCLUDE ({first})" if named else "*"
    if parsed.function == "references":
        *model, column = parsed.target
        parent = f"(SELECT {identifier(column)} AS _ondatra_parent FROM {identifier(*model)})"
        new = f"(FROM {new} ANTI JOIN {parent} ON {first} = _ondatra_parent)"
        broken = f"{first} IS NOT NULL"
    elif parsed.function == "not_null":
        broken = any_null(named)
    elif parsed.function == "accepted_values":
        broken = _not_among(named[0], parsed.values)
    else:
        broken = f"NOT ({parsed.condition})"
    # Under the table's own name, which a subquery needs to refer to the row.
    return f"SELECT {shown} FROM {new} AS {_QUOTED.findall(table)[-1]} WHERE {broken}"


def _reads_other_rows(table: str, parsed: ParsedCheck, change: Change) -> bool:
    """Tell whether a row that did not change may now fail."""
    if parsed.target:
        return bool(change.deleted) and table.lower().endswith(identifier(*parsed.target[:2]).lower())
    return bool(parsed.condition and _SUBQUERY.search(parsed.condition))


def _not_among(column: Column, values: Sequence[str]) -> str:
    name = identifier(column.name)
    if column.type == "VARCHAR" or column.type.startswith("ENUM("):
        return f"CAST({name} AS VARCHAR) NOT IN ({', '.join(map(literal, values))})"
    # As text, 1.5 would be rounded to match an integer.
    return f"{name} NOT IN ({', '.join(v if _NUMBER.fullmatch(v) else literal(v) for v in values)})"
