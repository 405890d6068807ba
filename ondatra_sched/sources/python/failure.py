"""Reports an exception of a source, with the frames that its author wrote."""

import os
import sys
from typing import TYPE_CHECKING

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.importing import ProjectCode

if TYPE_CHECKING:
    from traceback import TracebackException

SHAPE = "Write `def fetch(state):`, and yield a dict for each row."


class SourceFailure(OndatraError):
    """`traceback` has the libraries' frames too, for the log. It is empty if there are none."""

    def __init__(self, error: BaseException, project: ProjectCode, path: str) -> None:
        from traceback import TracebackException

        report, file = TracebackException.from_exception(error), project.root + os.path.normpath(path)
        ours = os.path.dirname(__file__)
        report.stack[:] = [one for one in report.stack if not one.filename.startswith((ours, "<frozen imp"))]
        has_frames, whole = bool(report.stack), _formatted(report, project)
        _keep_own_frames(report, project)
        short = _formatted(report, project)
        self.traceback = whole if whole != short else ""

        lines = [frame.lineno for frame in report.stack if frame.filename == file]
        if isinstance(error, SyntaxError) and error.filename == file:
            lines.append(error.lineno)
        where = f"{path}:{lines[-1]}" if lines else path
        # The history and the status show only the first line.
        cause = next(line for line in report.format_exception_only() if line[0] != " ").partition("\n")[0]
        what = f"called sys.exit({error.code!r})." if isinstance(error, SystemExit) else f"failed: {cause}"
        hint = "Nothing was written, and its state is as it was."
        if isinstance(error, ModuleNotFoundError):
            hint = f"Install its package for the Python that runs ondatrasql: {sys.executable}"
        elif isinstance(error, TypeError) and not has_frames:
            hint = f"{SHAPE} To get `db` as well, name what it reads in `# @reads:`."
        elif self.traceback:
            hint += " `ondatrasql logs` has the whole traceback."
        super().__init__(f"{where}: the source {what}\n{short}", hint)


def _keep_own_frames(report: "TracebackException", project: ProjectCode) -> None:
    """Drop the libraries' frames, and the earlier exceptions that never reached the project's code."""
    report.stack[:] = [frame for frame in report.stack if project.owns(frame.filename)]
    for member in getattr(report, "exceptions", None) or ():
        _keep_own_frames(member, project)
    for link in ("__cause__", "__context__"):
        if earlier := getattr(report, link):
            _keep_own_frames(earlier, project)
            setattr(report, link, earlier if earlier.stack else None)


def _formatted(report: "TracebackException", project: ProjectCode) -> str:
    return "".join(report.format()).replace(f'File "{project.root}', 'File "').rstrip()
