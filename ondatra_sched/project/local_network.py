"""Explains the error that macOS gives a program which it keeps from the local network."""

import sys


def local_network_hint(reason: object) -> str:
    """Return sentences to add to a hint, each after a space, or nothing if this is not that error."""
    if sys.platform == "darwin" and "No route to host" in str(reason):
        return (
            " macOS 15 and later may deny a scheduled run the local network. Allow Python under "
            "System Settings > Privacy & Security > Local Network."
        )
    return ""
