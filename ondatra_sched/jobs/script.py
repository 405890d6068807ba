"""Holds a job's SQL as statements, and checks what needs no database."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE
from ondatra_sched.project.settings import Job, Settings, script_in_root
from ondatra_sched.project.text import read_text
from ondatra_sched.runs.outcome import shortened

SHOWN_ROWS = 10
NO_TRANSACTION_HINT = "Set transaction = false for the job."

_WIDEST_CELL = 40
_MOST_COLUMNS = 20
_QUERIES = {"SELECT", "FROM", "VALUES", "TABLE", "(", "PIVOT", "UNPIVOT", "FETCH", "EXECUTE"}
_REPORTS = {"SHOW", "DESCRIBE", "SUMMARIZE", "EXPLAIN", "CALL", "PRAGMA"}
_CHANGES = {"INSERT", "UPDATE", "DELETE", "MERGE"}
_BEGINS = {"BEGIN", "START"}
_ENDS = {"COMMIT", "END", "ROLLBACK", "ABORT"}


class Statement(NamedTuple):
    text: str
    line: int  # in the job's SQL
    words: tuple[str, ...]  # the tokens outside brackets, in upper case
    parameters: tuple[int, ...]  # the numbers of the args that it uses

    @property
    def verb(self) -> str:
        if self.words[0] != "WITH":
            return self.words[0]
        return next((word for word in self.words if word in _CHANGES | {"SELECT"}), "SELECT")

    @property
    def gives_rows(self) -> bool:
        return self.verb in _QUERIES | _REPORTS or (self.verb in _CHANGES and "RETURNING" in self.words)

    @property
    def controls_transaction(self) -> bool:
        return self.verb in _BEGINS | _ENDS and "TO" not in self.words

    def leaves_begun(self, was_begun: bool) -> bool:
        """Tell whether a transaction of the script's own is open after it."""
        if not self.controls_transaction:
            return was_begun
        return self.verb in _BEGINS or self.words[-2:] == ("AND", "CHAIN")


class Result(NamedTuple):
    rows: int | None  # given or changed; None where that means nothing
    columns: Sequence[str] = ()
    first_rows: Sequence[Sequence[object]] = ()

    def table(self, most_rows: int) -> list[str]:
        """Return the header and the first rows, as aligned lines."""
        if not self.first_rows:
            return []

        def cell(value: object) -> str:
            return shortened("NULL" if value is None else str(value).replace("\n", "\\n"), _WIDEST_CELL)

        rows = [list(map(cell, row[:_MOST_COLUMNS])) for row in (self.columns, *self.first_rows[:most_rows])]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return lines + ["..."] * ((self.rows or 0) >= len(rows))


class StatementError(OndatraError):
    """`line` is in the job's SQL."""

    def __init__(self, message: str, line: int, hint: str = "") -> None:
        super().__init__(message, hint)
        self.line = line


class Script:
    def __init__(self, settings: Settings, job: Job) -> None:
        self._job = job
        if job.script:
            layout, inside = settings.layout, script_in_root(job.script)
            path = os.path.join(
                layout.code if inside else layout.root, inside or os.path.expanduser(job.script)
            )
            if not os.path.isfile(path):
                raise OndatraError(
                    f"{job.where('script')}: the script {job.script} of job {job.name} is not there.",
                    "Give its path from the project's root.",
                )
            self.text, self._file, self._first_line = read_text(path, job.script), job.script, 1
        else:
            self.text, self._file, self._first_line = job.sql, SETTINGS_FILE, job.key_lines["sql"]

    def where(self, line: int) -> str:
        return f"{self._file}:{self._first_line + line - 1}"

    def check(self, statements: list[Statement]) -> None:
        job = self._job
        if not statements:
            raise StatementError(f"job {job.name} has no statement.", 1, "Write one, or remove the job.")
        begun = None
        for statement in statements:
            for number in statement.parameters:
                if not 1 <= number <= len(job.args):
                    reason = f"${number} has no value: job {job.name} has {len(job.args)} in its args."
                    raise StatementError(reason, statement.line, f"Add it to args, at {job.where('args')}.")
            if statement.controls_transaction:
                if job.transaction:
                    reason = f"{statement.verb} cannot be used, since the job is one transaction already."
                    raise StatementError(reason, statement.line, "Remove it, or set transaction = false.")
                begun = statement if statement.leaves_begun(True) else None
        if begun:
            raise StatementError("this transaction is never committed.", begun.line, "End it with COMMIT.")
        if (job.output or job.send) and not any(statement.gives_rows for statement in statements):
            key, what = ("output", "an output") if job.output else ("send", "a send")
            raise OndatraError(
                f"{job.where(key)}: job {job.name} has {what}, but no statement that gives rows.",
                "Add a SELECT, or a RETURNING clause.",
            )
