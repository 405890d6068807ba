"""Chooses each column's reading from what the files have ruled out.

A file remembers only the readings that its own values were seen not to fit. The choice is the first
reading that no file rules out, and a guard proves it on every value as it is loaded. So the choice is
the same whichever values were sampled, and it narrows again when the file that widened it goes.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ondatra_sched.sources.files.options import Options
from ondatra_sched.sources.files.readings import (
    PADDING,
    Reading,
    by_format,
    iso_times,
    local_times,
)
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sql.quoting import literals
from ondatra_sched.warehouse.session import Session

Menu = Sequence[Reading]


class Evidence:
    def __init__(self, session: Session, files: list[File], menus: Mapping[str, Menu], padded: bool) -> None:
        self._session = session
        self._menus = menus
        self._padded = padded
        self._misfits: dict[str, int] = defaultdict(int)
        for misfits in {tuple(file.misfits.items()) for file in files}:
            for key, bits in misfits:
                self._misfits[key] |= bits

    def rank(self, key: str) -> int:
        """The place in its menu of the column's reading: the lowest bit that is not set."""
        bits = self._misfits[key]
        return min(((bits + 1) & ~bits).bit_length(), len(self._menus[key])) - 1

    def reading(self, key: str) -> Reading:
        return self._menus[key][self.rank(key)]

    def rule_out(self, file: File, key: str, rank: int) -> None:
        file.misfits[key] = file.misfits.get(key, 0) | 1 << rank
        self._misfits[key] |= 1 << rank

    def learn(self, key: str, samples: Iterable[tuple[File, Iterable[str]]]) -> None:
        cleaned = [(file, self.filled(values)) for file, values in samples]
        rank = -1
        # A later file can push the choice to a reading that an earlier one has not been tried on.
        while rank != self.rank(key):
            rank = self.rank(key)
            for file, values in cleaned:
                self._try_readings(file, key, values)
            if len(cleaned) == 1:
                break

    def filled(self, values: Iterable[str]) -> set[str]:
        return {value.strip(PADDING) for value in values} - {""} if self._padded else set(values)

    def _try_readings(self, file: File, key: str, values: set[str]) -> None:
        for rank, reading in enumerate(self._menus[key][:-1] if values else ()):
            if file.misfits.get(key, 0) >> rank & 1:
                continue
            if not self.fit(reading, values):
                self.rule_out(file, key, rank)
            elif rank == self.rank(key):
                return

    def fit(self, reading: Reading, values: set[str]) -> bool:
        if reading.pattern or reading.check:
            return all(map(reading.fits, values))
        # The user's own format, which only DuckDB understands.
        fits = reading.test("v", reading.parsed("v"), padded=self._padded)
        return bool(self._session.value(f"SELECT bool_and({fits}) FROM unnest([{literals(values)}]) AS _(v)"))


def own_times(options: Options) -> list[Reading]:
    """The readings that `dateformat` and `timestampformat` ask for."""
    found = []
    for name, kind in (("dateformat", "DATE"), ("timestampformat", "TIMESTAMP")):
        if name in options and (spelled := str(options.get(name))).lower() != "iso":
            found.append(by_format("TIMESTAMPTZ" if "%z" in spelled.lower() else kind, spelled))
    return found


def other_times(options: Options, marks: str = "/-.") -> list[Reading]:
    dates = () if "dateformat" in options else local_times("DATE", marks)
    moments = () if "timestampformat" in options else local_times("TIMESTAMP", marks)
    return [*iso_times(), *dates, *moments]
