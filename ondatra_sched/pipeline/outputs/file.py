"""`@export`: a file."""

import os
from typing import Any

from ondatra_sched.pipeline.outputs.output import Output
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.project.export_formats import is_url
from ondatra_sched.project.stamps import stamp


class FileOutput(Output):
    """Its receipt has the file's stamp, since a warehouse from a backup does not know of later files."""

    def is_behind(self, state: State, receipt: Any) -> bool:
        if receipt != self._receipt(state):
            return True
        self._watch()
        return False

    def deliver(self, state: State, receipt: Any) -> Any:
        from ondatra_sched.connections.destinations import write_rows

        workspace = self.workspace
        write_rows(workspace.session, f"FROM {self.model.table}", self._path, workspace.environment)
        self._watch()
        return self._receipt(state)

    @property
    def _path(self) -> str:
        return os.path.expanduser(self.name)

    def _receipt(self, state: State) -> list[object]:
        return [state.content, *(stamp(self._path) or ())[:2]]

    def _watch(self) -> None:
        if not is_url(self.name):
            self.workspace.watch.written(self._path)
