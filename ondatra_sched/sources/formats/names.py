"""Makes the names of a file's columns fit for a table."""

import re
from collections import Counter
from collections.abc import Collection

from ondatra_sched.errors import OndatraError

MOST_COLUMNS = 5000


def unique_names(names: list[str], known: Collection[str] = ()) -> list[str]:
    """Number each name that is taken in any letter case, as DuckDB does. Those `known` keep their numbers."""
    numbers = {found[1]: int(found[2]) for name in known if (found := re.fullmatch(r"(.*)_(\d+)", name))}
    spellings = {name.lower(): name for name in known}
    numbered = {
        name: f"{name}_{number}"
        for name, number in numbers.items()
        if spellings.get(name.lower(), name) != name and f"{name}_{number}" not in names
    }
    unique, taken, repeats = [numbered.get(name, name) for name in names], set(), Counter[str]()
    for at in range(len(names)):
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
