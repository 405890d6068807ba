"""Says what a query reads of one table of a connection."""

from typing import NamedTuple


class TableRead(NamedTuple):
    """Column names are in lower case. A name that the table does not have is passed over."""

    connection: str  # as the query spells it
    path: tuple[str, ...]  # (table,) or (schema, table), as the query spells them
    columns: tuple[str, ...] = ()  # every name in the query that may stand for one of its columns
    star: bool = False  # it reads all the other columns too, but those that are excluded
    excluded: tuple[str, ...] = ()

    def wants(self, column: str) -> bool:
        return column.lower() in self.columns or (self.star and column.lower() not in self.excluded)
