"""Answers questions from what a table remembers of its files, without opening them."""

import json
from typing import Any

from ondatra_sched.sources.files.listing import Listing
from ondatra_sched.sources.formats.reader import FileColumn, Hints


def is_unchanged(listing: Listing, remembered: Any) -> bool:
    stamps = [[path, list(taken)] for path, taken in listing]
    return bool(remembered) and stamps == [file[:2] for file in remembered["files"]]


def has_added_filename(remembered: Any) -> bool:
    """Tell whether the rows were given a column `filename`, which the files themselves lack."""
    return isinstance(remembered, dict) and bool(remembered.get("adds_filename"))


def conventions(remembered: Any) -> dict[str, tuple[str, str]]:
    """Return the type of each column that has values, and the decimal mark or date format that it needs."""
    fields = remembered.get("fields", ()) if isinstance(remembered, dict) else ()
    columns = [*hints_from(remembered).earlier, *fields]
    return {name: (kind, convention) for name, kind, convention in columns if convention is not None}


def last_written(remembered: Any) -> float:
    """Return when the newest of the files that this engine first read was written or moved."""
    first = remembered.get("first_read") if isinstance(remembered, dict) else None
    return float(first[1]) if first else float("inf")


def hints_from(remembered: Any) -> Hints:
    if not isinstance(remembered, dict) or "files" not in remembered:
        return Hints()
    if "columns" in remembered:
        return Hints(earlier=[FileColumn(*column) for column in remembered["columns"]])
    # The first stored format had no columns. The sixth item of a CSV file's layout says if it had a header.
    schemas = (schema for schema, _ in map(json.loads, remembered.get("evidence", ())) if schema[:1] == "[")
    return Hints(had_no_header=any(json.loads(schema)[5:6] == [False] for schema in schemas))
