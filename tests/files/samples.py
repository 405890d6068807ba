"""CSV text and rows that several tests use."""

CLEAN = [(1, "a"), (2, "b")]
FIVES = "v\n" + "5\n" * 30_000


def lines(ids, value="x"):
    return "".join(f"{n},{value}\n" for n in ids)
