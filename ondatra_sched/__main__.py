"""The entry point. A bare `run` and the timer's argv go straight to the runner, without Typer."""

import os
import sys

from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.console import print_error
from ondatra_sched.schedule.firing import Firing, parse_firing

_CTRL_C = 130


def main() -> int:
    _prepare_streams()
    argv = sys.argv[1:]
    try:
        if argv == ["run"]:
            return _run()
        if firing := parse_firing(argv):
            return _serve(firing)
        from ondatra_sched.cli.app import run_cli

        return run_cli(argv)
    except OndatraError as error:
        return print_error(error)
    except KeyboardInterrupt:
        return _CTRL_C
    except BrokenPipeError:
        return 1
    finally:
        _flush_streams()


def _run() -> int:
    from ondatra_sched.cli.progress import screen_outlet
    from ondatra_sched.project.layout import find_layout
    from ondatra_sched.project.settings import PIPELINE
    from ondatra_sched.runner import Runner

    return Runner(find_layout(), PIPELINE, screen_outlet(), exit_now=os._exit).run().exit_code


def _serve(firing: Firing) -> int:
    from ondatra_sched.runner import Tick
    from ondatra_sched.runs.outlet import PlainOutlet

    exit_code = firing.detach()
    if exit_code is not None:
        return exit_code
    # The journal dates its lines itself.
    return Tick(firing, PlainOutlet(with_times=firing.backend != "systemd"), os._exit).serve()


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # as under pythonw
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8", errors="replace"))  # noqa: SIM115
        elif hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a code page lacks most characters


def _flush_streams() -> None:
    """If the reader has gone, Python would try again at exit, complain, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


if __name__ == "__main__":
    sys.exit(main())
