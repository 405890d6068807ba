"""Puts DuckDB's complaints about a CSV file in the user's terms.

Its own text is no use to them: it names our columns and scratch copies, and suggests dropping rows.
"""

import re
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files import content
from ondatra_sched.sources.formats.text_file import TextFile

_CAUSES = "Expected Number of|Value with unterminated|Invalid unicode|Error when converting|Maximum line size"
_TOO_FEW = "Remove a footer, fetch a cut file again, or give read_csv null_padding = true to fill in NULLs."
_TOO_MANY = "Put quotes around a value that holds the delimiter, or give read_csv the right delim or skip."


class Fault(NamedTuple):
    path: str
    record: int | None
    text: str
    cause: str

    @property
    def may_be_untidy(self) -> bool:
        """Tell whether the cause may be a line of spaces, or mixed line ends, which look like open quotes."""
        is_blank = self.cause.startswith("Expected") and not self.text.strip()
        return self.record is None or is_blank or "unterminated" in self.cause


def fault_in(message: str) -> Fault | None:
    path = re.search(r"^  file = (.*)$", message, re.MULTILINE)
    if not path:
        return None
    record = re.search(r"CSV Error on Line: (\d+)", message)
    found = re.search(rf"(?:Original Line: (.*?))?\n((?:{_CAUSES})[^\n]*)", message, re.DOTALL)
    text, cause = found.groups("") if found else ("", message.splitlines()[0])
    return Fault(path[1], record and int(record[1]), text.strip("\r\n"), cause)


def explain(fault: Fault, file: TextFile, start: int, names: list[str]) -> OndatraError:
    first_line = fault.text.splitlines()[0] if fault.text else ""
    # DuckDB counts records, not lines, and counts them in the copy that it read.
    line = file.line_with(first_line, whole=True) if first_line else None
    if fault.record and not line:
        line = fault.record + max(content.lines_before(file.path, start) - 1, 0)
    where, shown = file.place(line), repr(first_line[:80])
    if counts := re.match(r"Expected Number of Columns: (\d+) Found: (\d+)", fault.cause):
        how, hint = ("fewer", _TOO_FEW) if int(counts[2]) < int(counts[1]) else ("more", _TOO_MANY)
        return OndatraError(f"{where}: {shown} has {how} columns than the first row's {counts[1]}.", hint)
    if fault.cause.startswith("Invalid unicode"):
        return file.wrong_encoding()
    if fault.cause.startswith("Value with unterminated") or fault.record is None:
        return OndatraError(
            f"{where}: a quoted value is not properly closed{f' in {shown}' if first_line else ''}.",
            "Double each quote inside a value, or give read_csv the file's quote and escape: "
            "quote = '' if it puts no value in quotes.",
        )
    cause = re.sub(r'"_(\d+)"', lambda column: names[int(column[1])], fault.cause)
    option = "max_line_size" if cause.startswith("Maximum") else "types or format"
    return OndatraError(f"{where}: {cause}", f"Correct the line, or the {option} that you gave.")
