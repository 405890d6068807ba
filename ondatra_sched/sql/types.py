"""Says which of DuckDB's scalar types holds the values of two others. DuckDB's own choice can round."""

FLOATS = {"FLOAT", "DOUBLE"}
MOST_DIGITS = 38

# Narrowest first, each with its lowest and highest value.
INTEGERS = {
    prefix + name: bounds
    for name, bits in (("TINYINT", 8), ("SMALLINT", 16), ("INTEGER", 32), ("BIGINT", 64), ("HUGEINT", 128))
    for prefix, bounds in (("", (-(1 << bits - 1), (1 << bits - 1) - 1)), ("U", (0, (1 << bits) - 1)))
}
MOMENTS = ["DATE", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS"]


def wider_type(*names: str) -> str | None:
    """Return the type for a mix of numbers or of times, or None. Some values may still not fit it."""
    if len(set(names)) == 1:
        return names[0]
    if all(name in MOMENTS for name in names):
        return max(names, key=MOMENTS.index)
    if not all(map(is_number, names)):
        return None
    if FLOATS.intersection(names):
        return "DOUBLE"
    if all(name in INTEGERS for name in names):
        lows, highs = zip(*map(INTEGERS.__getitem__, names), strict=True)
        return integer_type(min(lows), max(highs), *INTEGERS) or "HUGEINT"
    whole, scale = map(max, zip(*map(_digits, names), strict=True))
    return f"DECIMAL({min(whole + scale, MOST_DIGITS)},{scale})"


def integer_type(low: int, high: int, *among: str) -> str | None:
    """Return the first of these integer types that holds a range."""
    return next((name for name in among if INTEGERS[name][0] <= low and high <= INTEGERS[name][1]), None)


def is_number(name: str) -> bool:
    return name in INTEGERS or name in FLOATS or is_decimal(name)


def is_decimal(name: str) -> bool:
    return name.startswith("DECIMAL(") and name.endswith(")")


def _digits(name: str) -> tuple[int, int]:
    """Return the digits before and after the point."""
    if name in INTEGERS:
        return len(str(INTEGERS[name][1])), 0
    width, scale = map(int, name.removeprefix("DECIMAL(").removesuffix(")").split(","))
    return width - scale, scale
