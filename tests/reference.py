"""docs/commands.md, made from what `--help` shows. To write it again: python -m tests.reference"""

from enum import Enum

import typer

from ondatra_sched.cli.app import app
from tests.support import REPOSITORY

PAGE = REPOSITORY / "docs/commands.md"

HEADING = """# Commands

Exit codes: 0 is fine; 1 is failed, unhealthy or absent; 2 is wrong usage, which includes a cron that is
invalid or that the backend cannot hold. With `--json`, stdout is one JSON value and nothing else, times are
ISO 8601 with an offset, an absent thing is `null` with exit code 1, and an error is an object with `status`
and `error`.
"""


def commands(command=None, words=("ondatrasql",)):
    command = command or typer.main.get_command(app)
    yield words, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from commands(command.get_command(None, name), (*words, name))


def _row(parameter):
    if parameter.param_type_name == "argument":
        return f"| `{parameter.metavar or parameter.name.upper()}` | {parameter.help} |"
    choices = type(parameter.default) if isinstance(parameter.default, Enum) else ()
    value = "" if parameter.is_flag else " " + (parameter.metavar or "\\|".join(choices) or "N")
    default = "" if parameter.is_flag or parameter.default is None else f" Default: `{parameter.default}`."
    return f"| `{', '.join(parameter.opts)}{value}` | {parameter.help}{default} |"


def page():
    sections = [HEADING]
    for words, command in commands():
        about, _, example = command.help.partition("Example: ")
        rows = "\n".join(map(_row, command.params))
        sections.append(
            f"## {' '.join(words)}\n\n{' '.join(about.split())}\n\n```\n{example.strip()}\n```\n\n"
            f"| Option | Meaning |\n|---|---|\n{rows}\n"
        )
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
