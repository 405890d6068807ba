"""The keys that a change reaches, and a condition that picks their rows."""

from collections.abc import Sequence

from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.changes import too_large
from ondatra_sched.warehouse.fingerprint import is_plain
from ondatra_sched.warehouse.session import Session

# DuckDB pushes a list of literals down to the scan, and skips row groups by it; a subquery it does not.
_MOST_LITERALS = 1000
_MOST_LISTS = 3


class KeySet:
    def __init__(self, session: Session, query: str, width: int, limit: int) -> None:
        """`query` gives `width` columns. More than `limit` keys are too large a change."""
        self.names = [f"key{number}" for number in range(width)]
        self.table, self.count = session.scratch(
            f"SELECT DISTINCT * FROM ({query}) AS found({', '.join(self.names)})"
        )
        if self.count > limit:
            raise too_large()
        self.types = [column.type for column in session.columns(self.table)]
        listable = [
            index for index, kind in enumerate(self.types) if is_plain(kind) or kind in ("VARCHAR", "UUID")
        ]
        lists = ", ".join(
            f"CASE WHEN count(DISTINCT key{i}) <= {_MOST_LITERALS} THEN list(DISTINCT key{i}::VARCHAR) END"
            for i in listable
        )
        values = session.rows(f"SELECT {lists} FROM {self.table}")[0] if listable and self.count else ()
        found = [(index, texts) for index, texts in zip(listable, values, strict=False) if texts]
        self._lists = sorted(found, key=lambda pair: -len(pair[1]))[:_MOST_LISTS]

    def condition(self, expressions: Sequence[str]) -> str:
        """True for every row with one of the keys, NULLs included, and maybe for whole other keys."""
        terms = [_one_of(expressions[index], self.types[index], texts) for index, texts in self._lists]
        if len(terms) < len(expressions) or len(expressions) > 1:
            # hash() agrees with GROUP BY on what is equal, whatever the type.
            typed = ", ".join(
                f"CAST({sql} AS {kind})" for sql, kind in zip(expressions, self.types, strict=True)
            )
            terms.append(f"hash({typed}) IN (SELECT hash({', '.join(self.names)}) FROM {self.table})")
        return " AND ".join(terms)


def _one_of(expression: str, kind: str, texts: list[str | None]) -> str:
    is_number = kind.endswith(("INT", "INTEGER"))
    values = [text if is_number else literal(text) for text in texts if text is not None]
    terms = [f"({expression}) IN ({', '.join(values)})"] if values else []
    # `OR ... IS NULL` slows the scan, so only where a key is NULL.
    terms += [f"({expression}) IS NULL"] if None in texts else []
    return f"({' OR '.join(terms)})"
