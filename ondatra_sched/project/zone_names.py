"""The names of time zones, as people type them."""

from contextlib import suppress
from zoneinfo import ZoneInfo, available_timezones

from ondatra_sched.errors import WRONG_USAGE, OndatraError


def zone_named(name: str) -> str:
    """Return the name as the time zone database spells it."""
    # Listing every zone is slow, and some file systems would take any letter case.
    if name == "UTC" or (name == name.title() and "/" in name):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name).key
    known = {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    wanted = name.lower().replace(" ", "_")
    if wanted in known:
        return known[wanted]
    from difflib import get_close_matches

    close = [zone for zone in sorted(known) if zone.endswith(f"/{wanted}")] or get_close_matches(
        wanted, known, 1
    )
    hint = f"Did you mean {known[close[0]]}?" if close else 'Write a name such as "Europe/Paris".'
    raise OndatraError(f"{name!r} is no time zone.", hint, WRONG_USAGE)
