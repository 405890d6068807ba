"""Finds and replaces our marked blocks in the text of a crontab, keeping every other byte."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.schedule.unit import NAME_PATTERN

_MARKER = re.compile(
    rf"^# (?P<edge>BEGIN|END) (?P<name>ondatrasql-{NAME_PATTERN})(?: (?P<record>.*))?\r?$\n?", re.MULTILINE
)
_VARIABLE = re.compile(r"""^[ \t]*(\w+)[ \t]*=[ \t]*(["']?)(.*?)\2[ \t]*$""", re.MULTILINE)


class Block(NamedTuple):
    begin: re.Match[str]
    end: re.Match[str]

    @property
    def text(self) -> str:
        return self.begin.string[self.begin.start() : self.end.end()]

    @property
    def body(self) -> str:
        return self.begin.string[self.begin.end() : self.end.start()]


def find_blocks(crontab: str) -> list[Block]:
    markers = list(_MARKER.finditer(crontab))
    blocks = []
    while markers:
        begin, end = markers.pop(0), markers.pop(0) if markers else None
        if not end or (begin["edge"], end["edge"], begin["name"]) != ("BEGIN", "END", end["name"]):
            line = crontab.count("\n", 0, begin.start()) + 1
            raise OndatraError(
                f"Line {line} of the crontab, `# {begin['edge']} {begin['name']}`, has lost its partner.",
                "Delete that marker and our line beside it with `crontab -e`, then try again.",
            )
        blocks.append(Block(begin, end))
    return blocks


def variables_above(crontab: str, name: str) -> dict[str, str]:
    """Return the variables that the named block inherits."""
    above = crontab.partition(f"# BEGIN {name} ")[0]
    return {found[1]: found[3] for found in _VARIABLE.finditer(above)}


def with_blocks(crontab: str, changes: Mapping[str, str]) -> str:
    """Replace each named block where it stands, or add it at the end. An empty text removes it."""
    left = dict(changes)
    for block in reversed(find_blocks(crontab)):
        if block.begin["name"] in changes:
            text = left.pop(block.begin["name"], "")
            crontab = crontab[: block.begin.start()] + text + crontab[block.end.end() :]
    added = "".join(left.values())
    if added and crontab and not crontab.endswith("\n"):
        crontab += "\n"
    return crontab + added
