"""The interface of a place outside the warehouse that is kept equal to a model."""

from abc import ABC, abstractmethod
from typing import Any

from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.workspace import Workspace


class Output(ABC):
    """`name` is the directive's value. A `receipt` is what its last delivery returned, or None."""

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
