"""Names the user whose schedules these are, as POSIX knows them."""

import os
import sys


def user_id() -> int:
    if sys.platform == "win32":
        return 0
    return os.getuid()


def user_name() -> str:
    """Return the name from the system's records, since `su` keeps the caller's $USER."""
    if sys.platform != "win32":
        import pwd

        try:
            return pwd.getpwuid(user_id()).pw_name
        except KeyError:
            pass
    return str(user_id())
