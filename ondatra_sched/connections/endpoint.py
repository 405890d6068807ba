"""Says what every kind of connection offers, whichever driver is behind it."""

import os
from abc import ABC, abstractmethod
from typing import ClassVar

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.local_network import local_network_hint
from ondatra_sched.project.settings import Connection

APPLICATION_NAME = "ondatra-sched"
CONNECT_SECONDS = 10
LOCK_SECONDS = 30  # the longest wait for a table that someone else has locked


class Endpoint(ABC):
    """A connection with its variables filled in. Making one opens nothing, and threads may share it."""

    kind: ClassVar[str]
    shown: str  # where it is, with no password
    path = ""  # of a database that is a file

    def __init__(self, connection: Connection) -> None:
        self.name = connection.name
        self.where = connection.where

    @abstractmethod
    def version(self) -> str:
        """Connects, changes nothing, and returns the product with its version."""

    def is_file(self, path: str) -> bool:
        return bool(self.path) and os.path.realpath(self.path) == os.path.realpath(path)

    def failure(self, reason: object, hint: str = "") -> OndatraError:
        """Returns the error for something that went wrong on an open connection."""
        return OndatraError(f"Connection {self.name}: {str(reason).strip()}", hint)

    def unreachable(self, reason: object, check: str = "that the server is up, and the url") -> OndatraError:
        first_line = str(reason).strip().partition("\n")[0]
        hint = f"Check {check} at {self.where}.{local_network_hint(reason)}"
        return OndatraError(f"Cannot connect to {self.name} ({self.shown}): {first_line}", hint)

    def invalid_url(self, hint: str) -> OndatraError:
        """Returns an error that does not quote the URL, which may hold a password."""
        return OndatraError(f"{self.where}: the url of connection {self.name} is not valid.", hint)
