"""Collects a source's Arrow, pandas, Polars and DuckDB batches in a database of their own."""

import os
import sys
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.dicts import dict_relation
from ondatra_sched.sources.python.memory import empty_cache
from ondatra_sched.sources.python.spool import library_of
from ondatra_sched.sql.quoting import identifier, identifiers, literal
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.schema_evolution import NO_TYPE, SchemaEvolution, storable
from ondatra_sched.warehouse.session import Column, Session

_BATCH = "_ondatra_batch"
_TABLE = "batches.main.fetched"
_SAMPLED_ROWS = 2048


class BatchTable:
    def __init__(self, folder: str, shown: str) -> None:
        self.rows = 0
        self._shown = shown
        self._file = os.path.join(folder, "batches.duckdb")
        self._columns: list[Column] = []  # of the table, once it exists
        self._typed: set[str] = set()  # the names that have come with a type, in lower case
        self._session = Session(settings={"temp_directory": os.path.join(folder, "spill")})
        self._session.run(f"ATTACH {literal(self._file)} AS batches (RECOVERY_MODE 'no_wal_writes')")

    def close(self) -> None:
        self._session.close()

    def add_dicts(self, files: Mapping[str, Any]) -> None:
        columns = [Column(name, kind or NO_TYPE) for name, kind in files["columns"]]
        self._insert(dict_relation(files, [storable(column).type for column in columns]), columns)

    def add_batch(self, batch: Any) -> None:
        # An empty page has no columns. A DuckDB relation would run its query to give its shape.
        if library_of(batch) != "duckdb" and getattr(batch, "shape", ())[1:] == (0,):
            return
        session = self._session
        try:
            session.connection.register(_BATCH, _readable(batch))
            self._insert(_BATCH, [*map(_without_enum, session.columns(f"FROM {_BATCH}"))])
        except Exception as error:
            if type(error) is OndatraError:
                raise
            raise OndatraError(
                f"{self._shown}: cannot read the {type(batch).__name__} that fetch() gave: {error}",
                "Mend the batch, or yield its rows as dicts.",
            ) from None
        finally:
            session.connection.unregister(_BATCH)

    def finish(self) -> dict[str, Any]:
        """Save the table, and describe it as `DictFiles.finish` does its files."""
        lengths: tuple[Any, ...] = ()
        total = 0
        if self._columns:
            percent = 100 * _SAMPLED_ROWS / max(self.rows, _SAMPLED_ROWS)
            sample = f"{_TABLE} USING SAMPLE {percent:f}% (bernoulli, 1)"
            lengths = self._session.rows(f"SELECT avg(strlen(COLUMNS(*)::VARCHAR)) FROM {sample}")[0]
            placed = f"SELECT hash({row_hash(self._columns)}, row_number() OVER ()) AS h FROM {_TABLE}"
            total = self._session.value(f"SELECT sum(h) FROM ({placed})")
        self._session.run("CHECKPOINT batches")
        return {
            "database": self._file,
            "columns": [
                (name, kind if name.lower() in self._typed else None) for name, kind in self._columns
            ],
            "digest": digest(self._columns, total),
            "rows": self.rows,
            "row_bytes": sum(int(length or 0) + 1 for length in lengths),
        }

    def _insert(self, relation: str, columns: list[Column]) -> None:
        session = self._session
        self._typed |= {name.lower() for name, kind in columns if kind != NO_TYPE}
        columns = [*map(storable, columns)]
        typed = ", ".join(
            f"CAST({identifier(name)} AS {kind}) AS {identifier(name)}" for name, kind in columns
        )
        relation = f"(SELECT {typed} FROM {relation})"
        if not self._columns:
            session.run(
                f"CREATE TABLE {_TABLE} ({', '.join(f'{identifier(n)} {kind}' for n, kind in columns)})"
            )
            self._columns = columns
        elif not set(columns) <= set(self._columns):
            # Widening reads the rows more than once, which a stream does not allow.
            session.run(f"CREATE OR REPLACE TABLE batches.main.staged AS FROM {relation}")
            relation = "batches.main.staged"
        evolution = SchemaEvolution(session, _TABLE, self._shown, untyped=True)
        fit = evolution.fit(self._columns, relation, columns)
        self._columns = fit.columns
        names = identifiers(column.name for column in fit.given)
        self.rows += session.value(
            f"INSERT INTO {_TABLE} ({names}) FROM {evolution.converted(relation, columns, fit)}"
        )
        empty_cache(session)


def _without_enum(column: Column) -> Column:
    is_enum = column.type.startswith("ENUM(") and column.type.endswith(")")
    return Column(column.name, "VARCHAR") if is_enum else column


def _readable(batch: Any) -> object:
    """Give a Polars frame, or another connection's relation, as an Arrow stream. That needs no pyarrow."""
    if library_of(batch) == "polars":
        polars = sys.modules["polars"]
        batch = batch.lazy().cast({polars.Null: polars.String}).collect()  # DuckDB refuses that type
    elif library_of(batch) != "duckdb":
        return batch
    return SimpleNamespace(__arrow_c_stream__=batch.__arrow_c_stream__)
