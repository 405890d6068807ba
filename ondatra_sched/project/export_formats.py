"""The formats and places that `@export` and a job's `output` can write to."""

import os
import re

from ondatra_sched.errors import OndatraError

SUFFIXES = (".csv", ".parquet", ".json", ".jsonl", ".ndjson", ".xlsx")


def is_url(destination: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]+://", destination))


def format_of(destination: str) -> str:
    """Return the suffix in lower case, or raise if the destination cannot be written."""
    if is_url(destination) and not re.fullmatch(r"s3://[^/]+(/(?!\.\.?/)[^/]+)+", destination):
        raise OndatraError(
            f"Cannot write {destination}: it is neither a file nor an object in S3.",
            "Write a path such as out/sales.csv, or an address such as s3://bucket/sales.csv.",
        )
    suffix = os.path.splitext(destination)[1].lower()
    if suffix not in SUFFIXES:
        raise OndatraError(
            f"Cannot write {destination}: the format is unknown.", f"End it in {', '.join(SUFFIXES)}."
        )
    return suffix
