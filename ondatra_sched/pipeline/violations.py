"""Shows a few of the rows that broke a rule."""

from typing import NamedTuple

from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.session import Session

_MOST_ROWS = 5
_MOST_COLUMNS = 12
_LONGEST_VALUE = 200


class Violations(NamedTuple):
    total: int
    shown: str  # indented lines


def find_violations(session: Session, query: str) -> Violations | None:
    total = session.value(f"SELECT count(*) FROM ({query})")
    if not total:
        return None
    columns = session.columns(query)
    names = [column.name for column in columns[:_MOST_COLUMNS]]
    texts = ", ".join(f"CAST({identifier(name)} AS VARCHAR)" for name in names)
    rows = session.rows(f"SELECT {texts} FROM (FROM ({query}) ORDER BY ALL LIMIT {_MOST_ROWS})")
    cut = ", ..." if len(columns) > len(names) else ""
    lines = [
        ", ".join(f"{name} = {_value(text)}" for name, text in zip(names, row, strict=True)) + cut
        for row in rows
    ]
    if total > len(rows):
        lines.append(f"and {total - len(rows):,} more")
    return Violations(total, "".join(f"\n  {line}" for line in lines))


def _value(text: str | None) -> str:
    if text is None:
        return "NULL"
    if len(text) > _LONGEST_VALUE:
        return f"({len(text):,} characters)"
    return text if text and text.isprintable() and text == text.strip() and text != "NULL" else repr(text)
