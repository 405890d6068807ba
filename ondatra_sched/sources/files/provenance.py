"""Traces which rows of a table came from which file, with no bookkeeping in the rows.

A file's rows lie in runs. Row ids shift when DuckDB vacuums a table, but the order of rows stays, so
a run is kept as a length, and turned into row ids when it is needed. A digest then proves the result.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ondatra_sched.warehouse.session import Row, Session

LOST = -1  # the file of rows that are no longer traced
_MOST_RUNS = 64  # for one file: logs that grow by turns would add one on every tick
_BLOCK = 2048


@dataclass
class Provenance:
    runs: list[tuple[int, int]]  # a file's index and a number of rows, in the table's order
    digests: list[int]  # by file, the sum of its rows' hashes

    def row_ids(self, session: Session, table: str, files: Collection[int]) -> dict[int, tuple[int, int]]:
        """Return the first and last row id of each run of these files, by the run's place."""
        ends = list(accumulate(rows for _, rows in self.runs))
        spans = {
            at: (ends[at] - rows, ends[at] - 1) for at, (file, rows) in enumerate(self.runs) if file in files
        }
        if not spans:
            return {}
        found = _row_ids_at(
            session, table, {position for span in spans.values() for position in span}, ends[-1]
        )
        return {at: (found[first], found[last]) for at, (first, last) in spans.items()}

    def after(
        self, files: int, moved: Mapping[int, int], removed: Sequence[Row], added: Sequence[Row]
    ) -> "Provenance":
        """Return the provenance after files have moved to new indexes, and rows have gone and come.

        Each row of `added` is a file's new index, a number of rows and their digest; `removed` adds the run.
        """
        digests = dict.fromkeys([LOST, *range(files)], 0)
        for was, file in moved.items():
            digests[file] = self.digests[was]
        runs = [(moved.get(was, LOST), rows) for was, rows in self.runs]
        for file, rows, digest, run in removed:
            digests[file] -= digest
            runs[run] = (file, runs[run][1] - rows)
        for file, rows, digest in added:
            digests[file] += digest
            runs.append((file, rows))
        counts = Counter(file for file, _ in _joined(runs))
        traced = _joined((LOST if counts[file] > _MOST_RUNS else file, rows) for file, rows in runs)
        return Provenance(traced, [digests[file] for file in range(files)])


def _joined(runs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for file, rows in runs:
        if joined and joined[-1][0] == file:
            joined[-1] = (file, joined[-1][1] + rows)
        elif rows:
            joined.append((file, rows))
    return joined


def _row_ids_at(session: Session, table: str, positions: set[int], rows: int) -> dict[int, int]:
    if not session.rows(f"SELECT 1 FROM {table} WHERE rowid >= {rows} LIMIT 1"):
        return {position: position for position in positions}  # no row id is unused
    blocks = session.rows(f"SELECT rowid // {_BLOCK}, count(*) FROM {table} GROUP BY 1 ORDER BY 1")
    starts = [0, *accumulate(count for _, count in blocks)]
    homes = {position: bisect_right(starts, position) - 1 for position in positions}
    wanted = sorted({blocks[home][0] for home in homes.values()})
    within = f"rowid BETWEEN {wanted[0] * _BLOCK} AND {(wanted[-1] + 1) * _BLOCK}"
    row_ids: dict[int, list[int]] = dict(
        session.rows(
            f"SELECT rowid // {_BLOCK} AS block, list(rowid ORDER BY rowid) FROM {table} "
            f"WHERE {within} AND block IN ({', '.join(map(str, wanted))}) GROUP BY 1"
        )
    )
    return {position: row_ids[blocks[home][0]][position - starts[home]] for position, home in homes.items()}
