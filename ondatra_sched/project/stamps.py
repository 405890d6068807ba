"""File stamps, which are compared for equality and never for age. On the idle path."""

import os
import sys

Stamp = tuple[int, int, int, int]  # size, mtime_ns, ctime_ns, inode

SECOND_NS = 1_000_000_000

if sys.platform == "win32":
    import ctypes

    _READ_ATTRIBUTES = 0x80  # which no lock forbids, and which is in no writer's way
    _SHARE_ALL = 7
    _OPEN_EXISTING = 3
    _FOLDERS_TOO = 0x02000000
    _BASIC_INFO = 0
    _TICKS_BEFORE_1970 = 116_444_736_000_000_000  # of 100 ns, from 1601

    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateFileW.restype = ctypes.c_void_p

    def _changed_ns(path: str, found: os.stat_result) -> int:
        """Ask for the time of the last change, which no copy keeps. `st_ctime` is that of creation here."""
        handle = ctypes.c_void_p(
            _kernel.CreateFileW(
                os.fspath(path), _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None
            )
        )
        times = (ctypes.c_int64 * 5)()  # created, read, written, changed; and the attributes
        _kernel.GetFileInformationByHandleEx(handle, _BASIC_INFO, times, ctypes.sizeof(times))
        _kernel.CloseHandle(handle)
        return (times[3] - _TICKS_BEFORE_1970) * 100 if times[3] else found.st_ctime_ns  # FAT has none

else:

    def _changed_ns(path: str, found: os.stat_result) -> int:
        return found.st_ctime_ns


def stamp(path: str) -> "Stamp | None":
    """None for a file that is not there, since absence is an input too."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return (found.st_size, found.st_mtime_ns, _changed_ns(path, found), found.st_ino)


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
