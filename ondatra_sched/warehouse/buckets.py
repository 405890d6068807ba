"""Narrows the search for the rows that differ. Comparing sums by bucket is ten times cheaper than a join."""

from ondatra_sched.warehouse.session import Session

_BUCKETS = 1 << 16


def differing_buckets(session: Session, old: str, new: str, *, rows: int, most_rows: int) -> str | None:
    """Return a temporary table of the buckets in which two queries, each of one column of hashes, differ.

    Return None if more than `most_rows` of about `rows` rows lie in those buckets.
    """
    sums = " UNION ALL ".join(
        f"SELECT {_bucket('h')} AS bucket, {sign}sum(h) AS total FROM ({side}) AS _(h) GROUP BY 1"
        for sign, side in (("", new), ("-", old))
    )
    session.run("SET perfect_ht_threshold = 17")  # sums in an array, not a hash table
    buckets, count = session.scratch(f"SELECT bucket FROM ({sums}) GROUP BY 1 HAVING sum(total) <> 0")
    session.run("RESET perfect_ht_threshold")
    return None if rows * count // _BUCKETS > most_rows else buckets


def in_buckets(hashed: str, buckets: str) -> str:
    """Return the condition that a hash lies in one of these buckets."""
    return f"{_bucket(hashed)} IN (FROM {buckets})"


def _bucket(hashed: str) -> str:
    return f"({hashed} % {_BUCKETS})::USMALLINT"
