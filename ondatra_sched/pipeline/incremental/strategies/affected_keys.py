"""The keys that a change affects, and a condition that picks their rows."""

from collections.abc import Sequence

from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.changes import most_rows, too_large
from ondatra_sched.warehouse.fingerprint import is_plain
from ondatra_sched.warehouse.session import Session

# DuckDB pushes a list of literals down to the scan, and skips row groups by it; a subquery it does not.
_MOST_LITERALS = 1000
_MOST_LISTS = 3
_MOST_FETCHED = 5000  # keys; Python finds their distinct values sooner than DuckDB has set up for it
_MOST_LITERALS_BESIDE_NULL = 20  # under an OR, each is compared in turn
_ROWS_WORTH_SKIPPING = 500_000


class AffectedKeys:
    def __init__(self, session: Session, query: str, width: int, input_rows: int) -> None:
        """The keys are the first `width` columns of `query`."""
        names = ", ".join(f"_ondatra_key{number}" for number in range(width))
        self._table, self.count = session.scratch(f"SELECT DISTINCT {names} FROM ({query}) AS found({names})")
        if self.count > most_rows(-1, input_rows):
            raise too_large()
        self._types = [column.type for column in session.columns(self._table)] if self.count else []
        listable = [n for n, kind in enumerate(self._types) if is_plain(kind) or kind in ("VARCHAR", "UUID")]
        found = sorted(zip(listable, self._values(session, listable), strict=False), key=lambda p: -len(p[1]))
        self._lists = [
            (index, texts)
            for index, texts in found
            if len(texts) <= (_MOST_LITERALS_BESIDE_NULL if None in texts else _MOST_LITERALS)
        ][:_MOST_LISTS]
        # A test of one key can be made before a join, where that of all keys comes after it.
        most_varied = found[0] if found and width > 1 else None
        self._unlisted = [most_varied[0]] if most_varied and most_varied not in self._lists else []

    def _values(self, session: Session, positions: list[int]) -> list[list[str | None]]:
        """Return the distinct values of these keys, as text. A list that is too long may be cut."""
        texts = [f"_ondatra_key{number}::VARCHAR" for number in positions]
        if not texts:
            return []
        if self.count <= _MOST_FETCHED:
            rows = session.rows(f"SELECT {', '.join(texts)} FROM {self._table}")
            return [list(dict.fromkeys(values)) for values in zip(*rows, strict=True)]
        lists = (f"list(DISTINCT {text})[:{_MOST_LITERALS + 1}]" for text in texts)
        return list(session.rows(f"SELECT {', '.join(lists)} FROM {self._table}")[0])

    def condition(self, expressions: Sequence[str]) -> str:
        """Return SQL that is true for every row with one of the keys, and maybe for whole other keys."""
        terms = [_one_of(expressions[index], self._types[index], texts) for index, texts in self._lists]
        needs_all = len(terms) < len(expressions) or len(expressions) > 1
        for indexes in filter(None, [self._unlisted, range(len(expressions)) if needs_all else ()]):
            # hash() agrees with GROUP BY on what is equal, whatever the type.
            typed = ", ".join(f"CAST({expressions[index]} AS {self._types[index]})" for index in indexes)
            names = ", ".join(f"_ondatra_key{index}" for index in indexes)
            terms.append(f"hash({typed}) IN (SELECT hash({names}) FROM {self._table})")
        return " AND ".join(terms)


def sharing_keys(table: Table, keys: Sequence[str], relation: str) -> str:
    """Return a condition that picks the stored rows with the keys of a relation like the table."""
    listed = ", ".join(keys)
    if not keys:
        return "true"
    if table.rows < _ROWS_WORTH_SKIPPING:
        return f"hash({listed}) IN (SELECT hash({listed}) FROM {relation})"
    query = f"SELECT {listed} FROM {relation}"
    return AffectedKeys(table.inputs.session, query, len(keys), table.input_rows).condition(keys)


def _one_of(expression: str, kind: str, texts: list[str | None]) -> str:
    is_number = kind.endswith(("INT", "INTEGER"))
    values = [text if is_number else literal(text) for text in texts if text is not None]
    terms = [f"({expression}) IN ({', '.join(values)})"] if values else []
    # `OR ... IS NULL` slows the scan, so only where a key is NULL.
    terms += [f"({expression}) IS NULL"] if None in texts else []
    return f"({' OR '.join(terms)})"
