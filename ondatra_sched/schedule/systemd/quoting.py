"""Quotes users' text for a unit file."""

import re
from collections.abc import Sequence


def literal(text: str) -> str:
    return text.replace("%", "%%")


def command_line(argv: Sequence[str]) -> str:
    if re.search(r"""['"\\$]""", argv[0]):
        # systemd refuses quotes in a program's path, and takes them in an argument.
        argv = ["/bin/sh", "-c", 'exec "$@"', "sh", *argv]
    return " ".join(map(_word, argv))


def _word(text: str) -> str:
    if re.fullmatch(r"[\w./:=-]+", text, re.ASCII):
        return text
    return '"' + literal(text).replace("\\", "\\\\").replace('"', '\\"').replace("$", "$$") + '"'
