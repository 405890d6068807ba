"""Keeps what a source yields on disk, in order, until it is written to the warehouse."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.dicts import DictFiles

if TYPE_CHECKING:
    from ondatra_sched.sources.python.batches import BatchTable


class Spool:
    """Dicts alone stay in their files, which needs no DuckDB. With the first batch, all go to a table."""

    def __init__(self, folder: str, shown: str) -> None:
        self._folder = folder
        self._shown = shown
        self._table: BatchTable | None = None
        self._dicts = DictFiles(os.path.join(folder, "dicts"), shown)

    def close(self) -> None:
        if self._table:
            self._table.close()

    def take(self, items: Iterable[Any]) -> None:
        for item in items:
            if type(item) is dict or isinstance(item, Mapping):
                self._dicts.add(item)
            elif isinstance(item, list | tuple):
                self._take_page(item)
            elif is_batch(item):
                self._move_dicts().add_batch(item)
            else:
                raise self._not_rows(f"a value of type {type(item).__name__}")

    def finish(self) -> dict[str, Any]:
        """Describe the rows, for `fetched_rows`."""
        return self._move_dicts().finish() if self._table else self._dicts.finish()

    def _take_page(self, page: Sequence[Any]) -> None:
        for row in page:
            if type(row) is not dict and not isinstance(row, Mapping):
                raise self._not_rows(
                    f"a {type(page).__name__} that holds a value of type {type(row).__name__}"
                )
            self._dicts.add(row)

    def _move_dicts(self) -> "BatchTable":
        from ondatra_sched.sources.python.batches import BatchTable

        self._table = self._table or BatchTable(self._folder, self._shown)
        if (files := self._dicts.finish())["rows"]:
            self._table.add_dicts(files)
            self._dicts = DictFiles(os.path.join(self._folder, f"after-{self._table.rows}"), self._shown)
        return self._table

    def _not_rows(self, what: str) -> OndatraError:
        return OndatraError(
            f"{self._shown}: fetch() gave {what}, which is not a row.",
            "Yield dicts, lists of dicts, or Arrow, pandas or Polars batches.",
        )


def is_batch(item: object) -> bool:
    return hasattr(item, "__arrow_c_stream__") or library_of(item) in ("pandas", "polars", "pyarrow")


def library_of(item: object) -> str:
    return type(item).__module__.partition(".")[0]
