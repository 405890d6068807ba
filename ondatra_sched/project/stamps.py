"""File stamps, which are compared for equality and never for age. On the idle path: `os` only."""

import os

Stamp = tuple[int, int, int, int]  # size, mtime_ns, ctime_ns, inode

SECOND_NS = 1_000_000_000


def stamp(path: str) -> "Stamp | None":
    """None for a file that is not there, since absence is an input too."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def is_coarse(taken: Stamp) -> bool:
    """Whether the file system keeps whole seconds, as FAT and HFS+ do."""
    return taken[1] % SECOND_NS == 0 and taken[2] % 10_000_000 == 0


def is_trusted(taken: Stamp, taken_at_ns: int) -> bool:
    """False while another write could still fall in the same tick of the file system's clock."""
    tick_ns = 2 * SECOND_NS if is_coarse(taken) else 20_000_000
    return all(abs(taken_at_ns - changed_ns) > tick_ns for changed_ns in taken[1:3])


def warehouse_stamps(database: str) -> "tuple[Stamp | None, Stamp | None]":
    # A writer that never closed has changed only the write-ahead log.
    return stamp(database), stamp(database + ".wal")
