"""`ondatrasql sql`"""

import os
import shutil
import sys
from enum import StrEnum
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from ondatra_sched.cli.options import JsonOption, ProjectOption
from ondatra_sched.cli.query import ask
from ondatra_sched.cli.tables import table
from ondatra_sched.project.layout import find_layout
from ondatra_sched.runs.console import counted, printable, say, warn
from ondatra_sched.warehouse.export import export
from ondatra_sched.warehouse.result_format import is_number, json_rows, text_rows
from ondatra_sched.warehouse.session import Session

app = typer.Typer(add_completion=False)

MOST_TABLE_ROWS = 1000


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@app.command(context_settings={"ignore_unknown_options": True})  # a query may begin with a -- comment
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB's SQL, in quotes.")],
    form: Annotated[Format, typer.Option("--format", help="A table shows up to 1,000 rows.")] = Format.TABLE,
    plan: Annotated[
        bool, typer.Option("--plan", help="Query the tables as the last plan left them.")
    ] = False,
    as_json: JsonOption = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="A table's rows alone, and no notes.")] = False,
    project: ProjectOption = None,
) -> None:
    """Query the warehouse, read-only. The history is in ondatra.jobs, ondatra.runs and ondatra.model_runs.

    Example: ondatrasql sql "FROM mart.revenue" --format csv
    """
    layout = find_layout(project)
    form = Format.JSON if as_json else form
    note = (lambda _: None) if quiet else warn
    if form == Format.TABLE:
        text = ask(layout, query, lambda session, last: _as_table(session, last, quiet), note, plan)
        return say(text, verbatim=True) if text else None
    # Through a file, so that a slow reader, such as a pager, holds up no run.
    with TemporaryDirectory() as folder:
        path = os.path.join(folder, f"answer.{form}")
        save = export if form == Format.CSV else _save_json
        ask(layout, query, lambda session, last: save(session, last, path), note, plan)
        return _print_file(path)


def _as_table(session: Session, query: str, rows_alone: bool) -> str:
    columns, rows = text_rows(session, query, MOST_TABLE_ROWS + 1)
    if [column.name for column in columns] == ["explain_key", "explain_value"]:
        return "".join(plan for _, plan in rows).rstrip()  # a drawing, which needs its lines
    shown = [["NULL" if value is None else value for value in row] for row in rows[:MOST_TABLE_ROWS]]
    numbers = {index for index, column in enumerate(columns) if is_number(column)}
    count = counted(len(shown), "row")
    footer = f"(the first {count}; --format csv gives them all)" if len(rows) > len(shown) else f"({count})"
    if rows_alone:
        if len(rows) > len(shown):
            warn(footer)
        return table((), shown, numbers)
    return f"{table([column.name for column in columns], shown, numbers)}\n{footer}"


def _save_json(session: Session, query: str, path: str) -> int:
    count = 0
    with open(path, "w", encoding="utf-8") as file:
        file.write("[")
        for count, row in enumerate(json_rows(session, query), 1):
            file.write(f"{',' * (count > 1)}\n  {row}")
        file.write("\n]\n" if count else "]\n")
    return count


def _print_file(path: str) -> None:
    if sys.stdout.isatty():
        with open(path, encoding="utf-8") as text:
            sys.stdout.writelines(map(printable, text))
    else:
        with open(path, "rb") as data:  # UTF-8, whatever the code page
            shutil.copyfileobj(data, sys.stdout.buffer)
