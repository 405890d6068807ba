"""Infers each column's type from the candidates that the files have ruled out.

A file remembers only the candidates that its own values were seen not to fit. The choice is the first
candidate that no file rules out, and a guard proves it on every value as it is loaded. So the choice is
the same whichever values were sampled, and it narrows again when the file that widened it goes.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ondatra_sched.sources.files.versions import File
from ondatra_sched.sources.formats.candidates import PADDING, Candidate
from ondatra_sched.sql.quoting import literals
from ondatra_sched.warehouse.session import Session

Candidates = Sequence[Candidate]


class TypeInference:
    def __init__(
        self, session: Session, files: list[File], candidates: Mapping[str, Candidates], padded: bool
    ) -> None:
        self._session = session
        self._candidates = candidates
        self._padded = padded
        self._rejected: dict[str, int] = defaultdict(int)
        for rejected in {tuple(file.rejected.items()) for file in files}:
            for key, bits in rejected:
                self._rejected[key] |= bits

    def rank(self, key: str) -> int:
        """Return the place of the column's first candidate that stands: the lowest bit that is not set."""
        bits = self._rejected[key]
        return min(((bits + 1) & ~bits).bit_length(), len(self._candidates[key])) - 1

    def candidate(self, key: str) -> Candidate:
        return self._candidates[key][self.rank(key)]

    def rule_out(self, file: File, key: str, rank: int) -> None:
        file.rejected[key] = file.rejected.get(key, 0) | 1 << rank
        self._rejected[key] |= 1 << rank

    def learn(self, key: str, samples: Iterable[tuple[File, Iterable[str]]]) -> None:
        cleaned = [(file, set(values)) for file, values in samples]
        rank = -1
        # A later file can push the choice to a candidate that an earlier one has not been tried on.
        while rank != self.rank(key):
            rank = self.rank(key)
            for file, values in cleaned:
                self._try_candidates(file, key, values)
            if len(cleaned) == 1:
                break

    def _try_candidates(self, file: File, key: str, values: set[str]) -> None:
        for rank, candidate in enumerate(self._candidates[key][:-1] if values else ()):
            if file.rejected.get(key, 0) >> rank & 1:
                continue
            if not self.fit(candidate, values):
                self.rule_out(file, key, rank)
            elif rank == self.rank(key):
                return

    def fit(self, candidate: Candidate, values: set[str]) -> bool:
        if candidate.pattern or candidate.check:
            return all(candidate.fits(value.strip(PADDING) if self._padded else value) for value in values)
        # The user's own format, which only DuckDB understands.
        fits = candidate.test("v", candidate.parsed("v"), padded=self._padded)
        return bool(self._session.value(f"SELECT bool_and({fits}) FROM unnest([{literals(values)}]) AS _(v)"))
