"""Remembers the cluster of each project that chose this backend. No other project ever calls kubectl."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.layout import user_state_home

_FORMAT = 1


class Place(NamedTuple):
    context: str
    namespace: str
    root: str  # of the project, by which one with no id file is known


def path_of(project_id: str) -> str:
    return os.path.join(user_state_home(), "kubernetes", f"{project_id}.json")


def known_ids() -> list[str]:
    folder = os.path.dirname(path_of(""))
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]


def recall(project_id: str) -> Place:
    try:
        with open(path_of(project_id), "rb") as file:
            fields = json.load(file)
        if fields.pop("format") == _FORMAT:
            return Place(**fields)
    except (ValueError, TypeError, LookupError, AttributeError):
        pass
    raise OndatraError(
        f"{path_of(project_id)} is damaged, or from a newer ondatra-sched.",
        "Delete it, and install the schedule again with --backend kubernetes.",
    )


def keep(project_id: str, place: Place) -> None:
    write_atomically(path_of(project_id), json.dumps({"format": _FORMAT, **place._asdict()}).encode())


def forget(project_id: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path_of(project_id))
