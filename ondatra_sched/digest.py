"""Short names for values. Recipes are stored this way, since they may hold secrets."""

from hashlib import blake2b


def digest(*values: object) -> str:
    return blake2b(ascii(values).encode(), digest_size=12).hexdigest()
