"""Holds what a source yields on disk, in order, until it is written to the warehouse."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.dicts import DictFiles
from ondatra_sched.sources.python.memory import empty_cache
from ondatra_sched.sql.quoting import identifier, identifiers, literal
from ondatra_sched.warehouse.schema_evolution import NO_TYPE, SchemaEvolution
from ondatra_sched.warehouse.session import Column, Session

_PREFIX = "fetch-"
_BATCH = "_ondatra_batch"
_SAMPLED_ROWS = 2048


class Spool:
    """Dicts alone stay in their files. With the first batch, all goes to a table in a database of its own."""

    def __init__(self, session: Session, scratch_dir: str, shown: str, held: Sequence[Column]) -> None:
        self._session = session
        self._shown = shown
        self._held = held
        self._held_types = {name.lower(): kind for name, kind in held}
        self._cleanup = ExitStack()
        self._folder = _new_folder(os.path.abspath(scratch_dir))
        self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
        if not session.value("SELECT current_setting('preserve_insertion_order')"):
            session.run("SET preserve_insertion_order = true")
            self._cleanup.callback(session.run, "SET preserve_insertion_order = false")
        self._database = identifier(f"_ondatra_{os.path.basename(self._folder)}")
        self._table = f"{self._database}.main.fetched"
        self._columns: list[Column] = []  # of the table, once it exists
        self._rows = 0
        self._dicts = self._new_dict_files()

    def close(self) -> None:
        self._cleanup.close()

    def take(self, items: Iterable[Any]) -> None:
        for item in items:
            if type(item) is dict or isinstance(item, Mapping):
                self._dicts.add(item)
            elif isinstance(item, list | tuple):
                self._take_page(item)
            elif is_batch(item):
                self._move_dicts()
                self._take_batch(item)
            else:
                raise self._not_rows(f"a value of type {type(item).__name__}")

    def finish(self) -> tuple[str, Sequence[Column], int]:
        """A relation, its columns and its number of rows."""
        self._dicts.flush()
        if self._columns:
            self._move_dicts()
            return self._table, self._columns, self._rows
        if self._dicts.rows:
            return *self._dicts.relation(self._held_types), self._dicts.rows
        nulls = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in self._held)
        return f"(SELECT {nulls or 'NULL'} LIMIT 0)", self._held, 0

    def row_bytes(self) -> int:
        """After `finish`: about how long a row is, as text."""
        if not self._columns:
            return self._dicts.bytes // max(self._dicts.rows, 1)
        percent = 100 * _SAMPLED_ROWS / max(self._rows, _SAMPLED_ROWS)
        sample = f"{self._table} USING SAMPLE {percent:f}% (bernoulli, 1)"
        lengths = self._session.rows(f"SELECT avg(strlen(COLUMNS(*)::VARCHAR)) FROM {sample}")[0]
        return sum(int(length or 0) + 1 for length in lengths)

    def _take_page(self, page: Sequence[Any]) -> None:
        for row in page:
            if type(row) is not dict and not isinstance(row, Mapping):
                raise self._not_rows(
                    f"a {type(page).__name__} that holds a value of type {type(row).__name__}"
                )
            self._dicts.add(row)

    def _take_batch(self, batch: Any) -> None:
        if getattr(batch, "shape", ())[1:] == (0,):
            return  # an empty page has no columns
        session = self._session
        try:
            session.connection.register(_BATCH, _readable(batch))
            found = session.columns(f"FROM {_BATCH}")
            columns = [Column(name, self._plain_type(name, kind)) for name, kind in found]
            typed = ", ".join(f"CAST({identifier(n)} AS {kind}) AS {identifier(n)}" for n, kind in columns)
            relation = f"(SELECT {typed} FROM {_BATCH})"
            if self._columns and not set(columns) <= set(self._columns):
                # Widening reads the rows more than once, which a stream does not allow.
                staged = f"{self._database}.main.staged"
                session.run(f"CREATE OR REPLACE TABLE {staged} AS FROM {relation}")
                relation = staged
            self._insert(relation, columns)
        except Exception as error:
            if type(error) is OndatraError:
                raise
            raise OndatraError(
                f"{self._shown}: cannot read the {type(batch).__name__} that fetch() gave: {error}",
                "Mend the batch, or yield its rows as dicts.",
            ) from None
        finally:
            session.connection.unregister(_BATCH)

    def _plain_type(self, name: str, kind: str) -> str:
        if kind == NO_TYPE:
            return self._held_types.get(name.lower(), "VARCHAR")
        return "VARCHAR" if kind.startswith("ENUM(") and kind.endswith(")") else kind

    def _move_dicts(self) -> None:
        self._dicts.flush()
        if self._dicts.rows:
            self._insert(*self._dicts.relation(self._held_types))
            self._dicts = self._new_dict_files()

    def _insert(self, relation: str, columns: list[Column]) -> None:
        session = self._session
        if not self._columns:
            file = literal(os.path.join(self._folder, "batches.duckdb"))
            session.run(f"ATTACH {file} AS {self._database} (READ_WRITE, RECOVERY_MODE 'no_wal_writes')")
            self._cleanup.callback(session.run, f"DETACH {self._database}")
            declared = ", ".join(f"{identifier(name)} {kind}" for name, kind in columns)
            session.run(f"CREATE TABLE {self._table} ({declared})")
            self._columns = columns
        evolution = SchemaEvolution(session, self._table, self._shown, untyped=True)
        fit = evolution.fit(self._columns, relation, columns)
        self._columns = fit.columns
        names = identifiers(column.name for column in fit.given)
        self._rows += session.value(
            f"INSERT INTO {self._table} ({names}) FROM {evolution.converted(relation, columns, fit)}"
        )
        empty_cache(session)

    def _new_dict_files(self) -> DictFiles:
        return DictFiles(os.path.join(self._folder, f"from-row-{self._rows}"), self._shown)

    def _not_rows(self, what: str) -> OndatraError:
        return OndatraError(
            f"{self._shown}: fetch() gave {what}, which is not a row.",
            "Yield dicts, lists of dicts, or Arrow, pandas or Polars batches.",
        )


def is_batch(item: object) -> bool:
    return hasattr(item, "__arrow_c_stream__") or _library(item) in ("pandas", "polars", "pyarrow")


def _library(item: object) -> str:
    return type(item).__module__.partition(".")[0]


def _readable(batch: Any) -> object:
    if _library(batch) != "polars":
        return batch
    # As a bare Arrow stream it needs no pyarrow, but DuckDB refuses Polars' columns of type Null in one.
    polars = sys.modules["polars"]
    frame = batch.lazy().cast({polars.Null: polars.String}).collect()
    return SimpleNamespace(__arrow_c_stream__=frame.__arrow_c_stream__)


def _new_folder(scratch_dir: str) -> str:
    """Runs never overlap, so any other such folder is from one that was killed."""
    os.makedirs(scratch_dir, exist_ok=True)
    for name in os.listdir(scratch_dir):
        if name.startswith(_PREFIX):
            shutil.rmtree(os.path.join(scratch_dir, name), ignore_errors=True)
    return tempfile.mkdtemp(prefix=_PREFIX, dir=scratch_dir)
