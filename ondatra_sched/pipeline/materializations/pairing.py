"""Pairs held rows one to one with a batch's, so that they can take its values in place."""

from collections.abc import Mapping

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.sql.quoting import identifier

_ID = "_ondatra_id"


class Pairing:
    def __init__(self, aligned: AlignedBatch, eligible: str) -> None:
        """`eligible` is the condition for a held row to be paired."""
        self._session = session = aligned.session
        self._table = aligned.table
        self._eligible = eligible
        self._held, _ = session.scratch(f"SELECT *, row_number() OVER () AS {_ID} FROM {aligned.table}")
        self._source, _ = session.scratch(f"SELECT *, row_number() OVER () AS {_ID} FROM {aligned.source}")
        self._pairs, _ = session.scratch("SELECT 0::BIGINT AS held, 0::BIGINT AS source LIMIT 0")

    def match(self, held_hash: str, source_hash: str = "", condition: str = "true") -> int:
        """Pair the rows that are still free and have equal hashes. Return the number of new pairs."""
        held = self._free(self._held, "held", held_hash, f"{self._eligible} AND {condition}")
        source = self._free(self._source, "source", source_hash or held_hash, "true")
        pairs = f"SELECT a.id, b.id FROM {held} AS a JOIN {source} AS b USING (h, n)"
        return int(self._session.value(f"INSERT INTO {self._pairs} {pairs}"))

    def rewrite(self, values: Mapping[str, str]) -> None:
        """Give columns of each paired row new values: SQL over it, `a`, and its pair, `b`."""
        replaced = ", ".join(
            f"CASE WHEN p.held IS NULL THEN a.{identifier(name)} ELSE {value} END AS {identifier(name)}"
            for name, value in values.items()
        )
        # The rows are written anew rather than updated by rowid, which a column of that name would hide.
        self._session.run(
            f"DELETE FROM {self._table}; INSERT INTO {self._table} "
            f"SELECT a.* EXCLUDE ({_ID}) REPLACE ({replaced}) FROM {self._held} AS a "
            f"LEFT JOIN {self._pairs} AS p ON p.held = a.{_ID} "
            f"LEFT JOIN {self._source} AS b ON p.source = b.{_ID} ORDER BY a.{_ID}"
        )

    def _free(self, relation: str, side: str, hashed: str, condition: str) -> str:
        rows = (
            f"SELECT {_ID} AS id, {hashed} AS h FROM {relation} "
            f"WHERE {condition} AND {_ID} NOT IN (SELECT {side} FROM {self._pairs})"
        )
        return f"(SELECT *, row_number() OVER (PARTITION BY h ORDER BY id DESC) AS n FROM ({rows}))"
