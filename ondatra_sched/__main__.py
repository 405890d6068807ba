"""The entry point. A plain `run` and the timer's argv go straight to the runner, without Typer."""

import gc
import os
import sys

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runs.console import StdoutKeptClear, print_error, print_json
from ondatra_sched.schedule.firing import Firing, parse_firing

_CTRL_C = 130
_LINGER_SECONDS = 2.0


def main() -> int:
    # Most objects here live to the end, so looking for garbage among them, now or at exit, is wasted.
    gc.set_threshold(200_000)
    _prepare_streams()
    try:
        exit_code = _dispatch(sys.argv[1:])
    except OndatraError as error:
        exit_code = print_error(error)
    except KeyboardInterrupt:
        exit_code = _CTRL_C
    except BrokenPipeError:
        exit_code = 1
    except OSError as error:
        cause = f"Cannot use {error.filename}: {error.strerror}." if error.filename else str(error)
        exit_code = print_error(OndatraError(cause, "Check the folder, its permissions and its disk."))
    _flush_streams()
    _bound_exit(exit_code)
    gc.freeze()
    return exit_code


def _dispatch(argv: "list[str]") -> int:
    match argv:
        case ["run"]:
            return _run(PIPELINE)
        case ["run", "--json"]:
            return _run_as_json()
        case ["run", "--job", job]:
            return _run(job)
    if firing := parse_firing(argv):
        return _serve(firing)
    from ondatra_sched.cli.app import run_cli

    return run_cli(argv)


def _run(job: str) -> int:
    from ondatra_sched.cli.progress import screen_sink
    from ondatra_sched.runner import Runner

    return Runner(find_layout(), job, screen_sink(), exit_now=os._exit).run().exit_code


def _run_as_json() -> int:
    from ondatra_sched.runner import Runner
    from ondatra_sched.runs.sink import PlainSink

    try:
        with StdoutKeptClear():
            outcome = Runner(find_layout(), PIPELINE, PlainSink(report=False), exit_now=os._exit).run()
    except (OndatraError, OSError) as error:
        print_json({"status": "failed", "models": [], "error": str(error)})
        raise
    print_json(outcome.as_json())
    return outcome.exit_code


def _serve(firing: Firing) -> int:
    exit_code = firing.detach()
    if exit_code is not None:
        return exit_code
    from ondatra_sched.runs.sink import PlainSink
    from ondatra_sched.tick import Tick

    exit_code = Tick(firing, PlainSink(with_times=not firing.traits.dates_output), os._exit).serve()
    firing.finish()
    return exit_code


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


def _bound_exit(exit_code: int) -> None:
    """Python waits for any thread that a source left behind, and until then the OS starts no run."""
    threading = sys.modules.get("threading")
    if threading and sum(not thread.daemon for thread in threading.enumerate()) > 1:
        timer = threading.Timer(_LINGER_SECONDS, os._exit, [exit_code])
        timer.daemon = True
        timer.start()


if __name__ == "__main__":
    sys.exit(main())
