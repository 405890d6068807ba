"""Makes the names of a file's columns fit for a table."""

import re
from collections import Counter
from collections.abc import Collection

from ondatra_sched.errors import OndatraError

MOST_COLUMNS = 5000


def unique_names(names: list[str], known: Collection[str] = ()) -> list[str]:
    """Number each name that is taken in any letter case, as DuckDB does. Those `known` keep their numbers."""
    numbers = {found[1]: int(found[2]) for name in known if (found := re.fullmatch(r"(.*)_(\d+)", name))}
    cased = Counter(name.lower() for name in set(names))
    ranks = [numbers.get(name, 0) if cased[name.lower()] > 1 and name not in known else 0 for name in names]
    unique, taken, repeats = list(names), set(), Counter[str]()
    for at in sorted(range(len(names)), key=ranks.__getitem__):
        while unique[at].lower() in taken:
            repeats[names[at].lower()] += 1
            unique[at] = f"{names[at]}_{repeats[names[at].lower()]}"
        taken.add(unique[at].lower())
    return unique


def refuse_width(path: str, width: int) -> None:
    if width > MOST_COLUMNS:
        raise OndatraError(
            f"{path} has {width:,} columns, over the limit of {MOST_COLUMNS:,}.",
            "Check that it holds one record on each line.",
        )
