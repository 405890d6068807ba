"""Holds the first rows of a CSV file, as one dialect reads them."""

import re
from typing import NamedTuple

from ondatra_sched.sources.formats.csv.records import Dialect, Record

# A number, date or time, as opposed to a name.
is_value = re.compile(r"[-+]?[.,]?\d[\d\s.,:/TZ+-]*([eE][-+]?\d+)?|(?i:true|false)").fullmatch
_is_missing = re.compile(r"(?i)n\.?/?[ad]\.?|nan|null|none|\\N|[-.?]*|#[A-Z/0]+[!?]?").fullmatch


class Table(NamedTuple):
    dialect: Dialect
    rows: list[Record]
    skip: int
    may_be_title: bool = False  # the rows above it may as well be its own first rows

    @property
    def top(self) -> Record:
        return self.rows[self.skip]

    @property
    def below(self) -> list[Record]:
        return [row for row in self.rows[self.skip + 1 :] if row.filled and row.cells != self.top.cells]

    def line_of(self, row: Record) -> int:
        return 1 + sum(len(above.text.splitlines()) for above in self.rows[: self.rows.index(row)])

    def merit(self) -> tuple[bool, int, float, bool, int]:
        """Rank the dialects: the best has several columns, starts highest, and fits the most rows."""
        width, below = len(self.top.cells), self.below
        agreeing = sum(len(row.cells) == width for row in below) / len(below) if below else 1
        text = "".join(row.text for row in below or [self.top])
        splits_numbers = self.dialect.delim == "," and not re.search(r"(?<!\d),|,(?!\d)", text)
        is_likely = agreeing == 1 if splits_numbers else agreeing > 0
        return width > 1, -self.skip if is_likely else -len(self.rows), agreeing, not splits_numbers, width


def cells_of(column: int, rows: list[Record]) -> list[str]:
    return [row.cells[column] for row in rows if column < len(row.cells) and row.cells[column]]


def holds_values(column: int, rows: list[Record]) -> bool:
    cells = cells_of(column, rows)
    return bool(cells) and all(map(is_value, cells))


def words_over(row: Record, below: list[Record]) -> set[str]:
    """Return the cells that mark a row as a header, or as units."""
    words = ((at, cell) for at, cell in enumerate(row.cells) if not (is_value(cell) or _is_missing(cell)))
    return {word for at, word in words if holds_values(at, below)}
