"""The interface of a place outside the warehouse that is kept equal to a model."""

import os
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.stamps import stamp
from ondatra_sched.warehouse.changes import Change

CONFIRM_EVERY_SECONDS = 3600


class Output(ABC):
    """`name` is the directive's value. A `receipt` is what its last delivery returned, or None."""

    directive = "export"

    def __init__(self, workspace: Workspace, model: Model, name: str) -> None:
        self.workspace = workspace
        self.model = model
        self.name = name

    @abstractmethod
    def is_behind(self, state: State, receipt: Any) -> bool:
        """Tell whether it differs from the committed table, and tell the watch what would show that."""

    @abstractmethod
    def deliver(self, state: State, receipt: Any) -> Any:
        """Make it equal to the committed table. Return a receipt, as JSON."""

    def catches_up_from(self, receipt: Any) -> str:
        """Return the version of the table from which the change log should keep a change for it."""
        return ""

    def difference(self, state: State) -> Change | str:
        """Return the change that it lacks, or what else is wrong, or nothing. This is for `verify`."""
        return ""


class ServerOutput(Output):
    """An output that no stamp shows. Its server is asked once an hour whether it still holds the delivery.

    What it was last seen to hold is noted outside the warehouse, so a restored warehouse is noticed at once.
    """

    @abstractmethod
    def is_current(self, state: State, receipt: Any) -> bool:
        """Tell, without asking the server, whether the receipt is for the committed table."""

    @abstractmethod
    def holds(self, state: State, receipt: Any) -> bool:
        """Ask the server whether it holds what the receipt is for."""

    @abstractmethod
    def send(self, state: State) -> Any:
        """Make the server hold the committed table, and return a receipt."""

    def is_behind(self, state: State, receipt: Any) -> bool:
        if not self.is_current(state, receipt):
            return True
        workspace = self.workspace
        with suppress(OSError), open(self._note, "rb") as file:
            seen_at = os.fstat(file.fileno()).st_mtime
            if (
                file.read() == self._sighting(receipt)
                and abs(workspace.started - seen_at) < CONFIRM_EVERY_SECONDS
            ):
                workspace.watch.expire(seen_at + CONFIRM_EVERY_SECONDS)
                return False
        if workspace.is_dry:
            return False
        if not self.holds(state, receipt):
            return True
        self._record_sighting(receipt)
        return False

    def deliver(self, state: State, receipt: Any) -> Any:
        write_atomically(self._note, b"", durable=False)  # a kill may leave either version on the server
        receipt = self.send(state)
        self._record_sighting(receipt)
        return receipt

    @property
    def _note(self) -> str:
        return self.workspace.layout.state_file(os.path.join("delivered", digest(self.model.key, self.name)))

    def _sighting(self, receipt: Any) -> bytes:
        # An edit of .env may have named another server.
        return digest(receipt, stamp(self.workspace.layout.env_file)).encode()

    def _record_sighting(self, receipt: Any) -> None:
        write_atomically(self._note, self._sighting(receipt), durable=False)
        self.workspace.watch.expire(self.workspace.started + CONFIRM_EVERY_SECONDS)
