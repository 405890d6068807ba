"""Tells a service that refuses one message from a service that cannot be reached."""

from ondatra_sched.errors import OndatraError

# Bad request, too large, wrong type, unprocessable. Any other status would meet the next message too.
REFUSING_STATUSES = (400, 413, 414, 415, 422)


class Refused(OndatraError):
    """To send the same message again would not help."""
