"""Saves a job's last result, in a file or in S3."""

import os
import re
from datetime import datetime
from zoneinfo import ZoneInfo

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import replace_no_less_private
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.export_formats import is_url
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import Job, Settings

# On Windows a private folder would hand its access list on to the file.
_DRAFT_MODE = 0o777 if os.name == "nt" else 0o700


def output_path(settings: Settings, job: Job, environment: Environment) -> str:
    """Return an absolute path or an `s3://` address, or "" if the job has no output."""
    now = datetime.now(ZoneInfo(job.timezone) if job.timezone else None)
    fields = {"date": f"{now:%Y-%m-%d}", "time": f"{now:%H%M%S}", "job": job.name}

    def fill(found: re.Match[str]) -> str:
        if found[1] not in fields:
            raise OndatraError(
                f"{job.where('output')}: the output has the unknown field {found[0]}.",
                "The fields are {date}, {time} and {job}.",
            )
        return fields[found[1]]

    if not job.output:
        return ""
    name = re.sub(r"(?<!\$)\{([^{}]*)\}", fill, job.output)
    name = os.path.expanduser(environment.expand(name, job.where("output")))
    return name if is_url(name) else os.path.normpath(os.path.join(settings.layout.root, name))


class Draft:
    """Holds the result in a hidden folder until every statement has run. With no output it does nothing."""

    def __init__(self, layout: Layout, output: str, job: str, environment: Environment) -> None:
        self._output = output
        self._environment = environment
        # One name for all of a job's runs, so that each clears what a killed one left.
        self._folder = os.path.join(
            layout.state_dir if is_url(output) else os.path.dirname(output), f".{job}.draft"
        )
        self.path = output and os.path.join(
            self._folder, os.path.basename(output)
        )  # the local file, at any time

    def __enter__(self) -> "Draft":
        try:
            if self.path:  # now, so that no statement runs in vain
                os.makedirs(self._folder, _DRAFT_MODE, exist_ok=True)
        except OSError as error:
            raise unwritable(self._output, error) from error
        return self

    def __exit__(self, *_: object) -> None:
        if self.path:
            from shutil import rmtree

            rmtree(self._folder, ignore_errors=True)

    def publish(self) -> None:
        if not self.path:
            return
        if not os.path.exists(self.path):
            raise OndatraError(
                f"The last query gave no result to save as {self._output}.", "End with a SELECT."
            )
        if is_url(self._output):
            from ondatra_sched.connections.destinations import upload

            upload(self.path, self._output, self._environment)
            return
        try:
            replace_no_less_private(self.path, self._output)
            self.path = self._output
        except OSError as error:
            raise unwritable(self._output, error) from error


def unwritable(path: str, error: OSError) -> OndatraError:
    hint = "Check the folder, and close programs that hold the file."
    return OndatraError(f"Cannot write {path}: {error.strerror}.", hint)
