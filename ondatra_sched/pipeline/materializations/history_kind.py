"""The interface behind which each kind that keeps history says how rows are applied."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.materializations.keys import same_key
from ondatra_sched.warehouse.session import Column, Session


@dataclass(frozen=True)
class Edit:
    """What to do to the table. The queries have all its columns."""

    added: Sequence[str]
    replaced: str | None = None  # a temporary table of held rows that go
    where: str = ""  # finds them in the table, `a`, beside `replaced`, `b`


class HistoryKind(ABC):
    """Applies one batch. The methods are called in this order."""

    own_columns: Sequence[Column] = ()  # what it adds to the batch's
    is_current = "true"  # the condition for a held row that the batch may still have
    keeps_versions = False  # a change under a key adds a row

    def __init__(self, session: Session, batch: Batch) -> None:
        self.session = session
        self.batch = batch

    def own_values(self) -> dict[str, str]:
        """Return SQL for `own_columns` in a new row."""
        return {}

    def take_over(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Alter an existing table, which may be of another kind, and return its columns."""
        return columns

    def prepare(self) -> bool:
        """Update the held rows, which DuckDB allows only after the last ALTER. Tell whether any changed."""
        return False

    def gains_column(self, key: Sequence[Column], others: Sequence[Column]) -> str | None:
        """Return the condition on which held row `a` takes a new column's value from new row `b`."""
        return same_key(key)

    @abstractmethod
    def edit(self, aligned: AlignedBatch) -> Edit:
        """Return the rows to add and to replace, or refuse the batch."""
