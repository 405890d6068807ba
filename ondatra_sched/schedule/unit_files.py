"""Reads and writes units that are files in a folder."""

import os
import re
from contextlib import suppress

from ondatra_sched.project.atomic import Replacing
from ondatra_sched.schedule.unit import NAME_PATTERN, File


def find_names(folder: str, prefix: str, suffixes: str, project_id: str) -> list[re.Match[str]]:
    """Return a match for each unit that has a file in `folder`. `prefix` and `suffixes` are patterns."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    matches = (re.fullmatch(rf"({prefix}{NAME_PATTERN})\.(?:{suffixes})", name) for name in sorted(names))
    return list({found[1]: found for found in matches if found and project_id in ("", found["id"])}.values())


def read_file(path: str) -> File:
    """Read a file. One that is missing reads as empty."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return File(path, file.read())
    except FileNotFoundError:
        return File(path, "")


def write_file(file: File) -> None:
    with Replacing(file.path) as draft:
        with open(draft, "wb") as out:
            out.write(file.content.encode("utf-8", "surrogateescape"))
        os.chmod(draft, 0o644)  # launchd refuses a file that others may write


def delete(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
