"""`@export`: writes a model to a local file, or to an object in S3."""

import os
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.outputs.output import Output, ServerOutput
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.project.stamps import stamp


class FileExport(Output):
    """Its receipt has the file's stamp, since a warehouse from a backup does not know of later files."""

    def is_behind(self, state: State, receipt: Any) -> bool:
        if receipt != self._receipt(state):
            return True
        self.workspace.watch.written(self._path)
        return False

    def deliver(self, state: State, receipt: Any) -> Any:
        from glob import escape, glob

        folder, name = os.path.split(self._path)
        for draft in glob(os.path.join(escape(folder), f".{escape(name)}.[0-9]*.tmp")):
            os.unlink(draft)  # a killed run left it
        _write(self, self._path)
        self.workspace.watch.written(self._path)
        return self._receipt(state)

    @property
    def _path(self) -> str:
        return os.path.expanduser(self.name)

    def _receipt(self, state: State) -> list[object]:
        return [_version(self.model, state), *(stamp(self._path) or ())[:2]]


class S3Export(ServerOutput):
    """Its receipt has the object's ETag."""

    def is_current(self, state: State, receipt: Any) -> bool:
        return bool(receipt) and receipt[0] == _version(self.model, state)

    def holds(self, state: State, receipt: Any) -> bool:
        return bool(self._etag() == receipt[1])

    def send(self, state: State) -> Any:
        _write(self, self.name)
        return [_version(self.model, state), self._etag()]

    def _etag(self) -> str | None:
        from ondatra_sched.connections.s3 import AccessDenied, Bucket, split_url

        bucket, key = split_url(self.name)
        try:
            found = Bucket(bucket, self.workspace.environment).find(key)
        except AccessDenied:
            return ""  # keys that may only write are common, and enough
        return found.etag if found else None


def _order(model: Model) -> str:
    """Return the ORDER BY that an export needs, since a change is applied to a table in no order."""
    return model.info.result_order if model.kind == "table" and not model.keeps_order else ""


def _version(model: Model, state: State) -> str:
    return digest(state.content, _order(model)) if _order(model) else state.content


def _write(output: Output, destination: str) -> None:
    from ondatra_sched.connections.destinations import write_rows

    workspace, model = output.workspace, output.model
    write_rows(workspace.session, f"FROM {model.table} {_order(model)}", destination, workspace.environment)
