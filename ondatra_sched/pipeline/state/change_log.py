"""Keeps the changes that dependants and pushes have yet to take in.

A change leads from one version of a table to another, so a stale one is never found.
It is stored only if one of them is still behind when the run ends.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.state.store import Store
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.changes import Change, change_in, is_too_large, net
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.session import Session

_PREFIX = f"{ENGINE_SCHEMA}.change "


class _Step(NamedTuple):
    start: str
    change: Change | None


class ChangeLog:
    def __init__(self, session: Session, catalog: Catalog, store: Store) -> None:
        self.session = session
        self._catalog = catalog
        self._store = store
        self.steps: dict[str, _Step] = {}

    @property
    def relations(self) -> set[str]:
        return {step.change.relation for step in self.steps.values() if step.change}

    def record(self, key: str, start: str, change: Change | None) -> None:
        """Note that the table went from version `start` to the one that it has now."""
        self.steps[key] = _Step(start, change)

    def was_replaced(self, key: str) -> bool:
        """Tell whether this run rebuilt the table into something much else."""
        return key in self.steps and not self.steps[key].change

    def since(self, key: str, version: str) -> Change | None:
        """Return the change from an earlier version of the table to its present one, if it is known."""
        state = self._store.get(key)
        columns = state.held.columns
        step = self.steps.get(key)
        if step and step.start == version:
            return step.change
        stored = self._catalog.entries.get(_key(key, version, step.start if step else state.version))
        if not stored or (step and not step.change):
            return None
        earlier = change_in(self.session, stored.table, columns)
        if not (step and step.change):
            return earlier
        both = (earlier, step.change)
        return net(self.session, columns, [c.rows(1) for c in both], [c.rows(-1) for c in both])

    def keep_only(self, versions: Iterable[tuple[str, str]]) -> None:
        """Store the changes that lead on from these versions of these tables, and drop all others."""
        wanted = {
            _key(key, version, self._store.get(key).version): (key, version)
            for key, version in versions
            if version != self._store.get(key).version
        }
        for name, (key, version) in wanted.items():
            change = None if name in self._catalog.entries else self.since(key, version)
            if change and not is_too_large(change.inserted, change.deleted, self._store.get(key).rows):
                self.session.run(
                    f"CREATE OR REPLACE TABLE {identifier(*name.split('.'))} AS FROM {change.relation}"
                )
        for name in self._catalog.entries:
            if name.startswith(_PREFIX) and name not in wanted:
                self._catalog.drop(name)


def _key(table: str, start: str, end: str) -> str:
    return _PREFIX + digest(table, start, end)
