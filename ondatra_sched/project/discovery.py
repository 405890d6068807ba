"""Lists the files that users write in `models/` and `config/`."""

import os
from collections.abc import Callable

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout

MAX_FOLDER_DEPTH = 32


def find_files(
    layout: Layout,
    folder: str,
    endings: tuple[str, ...],
    listing: Callable[[str], list[str] | None] | None = None,
) -> list[str]:
    """Paths from the root, with `/`, in path order. Hidden files, which editors leave, are passed over."""
    absolute = os.path.join(layout.code, folder)
    names = (
        listing(absolute) if listing else sorted(os.listdir(absolute)) if os.path.isdir(absolute) else None
    )
    if names is None and os.path.isdir(absolute):
        raise OndatraError(f"Cannot list {folder}/.", "Check its permissions.")
    if folder.count("/") > MAX_FOLDER_DEPTH:
        raise OndatraError(
            f"{folder} lies more than {MAX_FOLDER_DEPTH} folders deep.", "Does a link form a loop?"
        )
    paths = []
    for name in names or ():
        if name.startswith((".", "__pycache__")):
            continue
        if name.lower().endswith(endings):
            paths.append(f"{folder}/{name}")
        elif os.path.isdir(os.path.join(absolute, name)):
            paths += find_files(layout, f"{folder}/{name}", endings, listing)
    return paths
