"""The `ondatrasql` command. Each subcommand is a module with an `app`, imported only when needed."""

from importlib import import_module
from itertools import pairwise
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ondatra_sched import __version__
from ondatra_sched.cli.options import ProjectOption
from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.runs.console import print_error, print_json
from ondatra_sched.warehouse.interrupting import prompt_ctrl_c

COMMANDS = (
    "init",
    "run",
    "plan",
    "rollback",
    "drop",
    "schedule",
    "history",
    "logs",
    "sql",
    "graph",
    "verify",
    "connections",
    "alerts",
)
_OF_MODELS = ("run", "plan", "rollback", "verify")


class LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # the shell is completing a word
                return None
            hint = nearest_hint(cmd_name, list(COMMANDS), "commands")
            raise OndatraError(f"There is no command {cmd_name!r}.", hint, WRONG_USAGE)
        command = typer.main.get_command(import_module(f"ondatra_sched.cli.{cmd_name}").app)
        command.name = cmd_name
        return command

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["json"] = not {"--json", "--format=json"}.isdisjoint(args) or (
            "--format",
            "json",
        ) in pairwise(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Where JSON was asked for, an error gives its one value too."""
        try:
            return super().invoke(ctx)
        except (OndatraError, OSError, typer.TyperException) as error:
            if ctx.meta["json"] and not isinstance(error, BrokenPipeError):
                text = error.format_message() if isinstance(error, typer.TyperException) else str(error)
                models: dict[str, object] = {"models": []} if ctx.invoked_subcommand in _OF_MODELS else {}
                print_json({"status": "failed", **models, "error": text})
            raise


app = typer.Typer(cls=LazyCommands, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ondatrasql {__version__}")
        raise typer.Exit


@app.callback()
def ondatrasql(
    project: ProjectOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Keep DuckDB tables fresh from plain SQL, on the scheduler your OS already has.

    Example: ondatrasql init && ondatrasql run && ondatrasql schedule "*/5 * * * *"
    """


def run_cli(argv: list[str]) -> int:
    try:
        with prompt_ctrl_c():
            app(argv, prog_name="ondatrasql")
    except OndatraError as error:
        return print_error(error)
    except SystemExit as ended:
        return ended.code if isinstance(ended.code, int) else 1
    return 0
