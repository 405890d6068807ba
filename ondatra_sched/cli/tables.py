"""Rows as aligned text. Plain, so that it is quick to start and no text is read as markup."""

from collections.abc import Collection, Sequence
from unicodedata import combining, east_asian_width

from ondatra_sched.runs.console import printable

# One long value does not widen every other row.
_WIDEST_PADDING = 80


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """The columns whose indexes are in `right` are aligned to the right."""
    lines = (header, *rows) if header else rows
    cells = [[printable(cell).replace("\n", "\\n").replace("\t", "\\t") for cell in row] for row in lines]
    widths = [min(max(map(_width, column)), _WIDEST_PADDING) for column in zip(*cells, strict=True)]

    def pad(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _width(cell))
        return padding + cell if index in right else cell + padding

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in cells)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(letter) else 1 + (east_asian_width(letter) in "WF") for letter in text)
