import os
import subprocess
from contextlib import suppress

import pytest

from tests.support import PROGRAM


def on_a_terminal(project, width):
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, width))
    env, shown = {**os.environ, "TERM": "dumb"}, b""
    with subprocess.Popen([PROGRAM, "run"], cwd=project.root, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with suppress(OSError), open(ours, "rb", 0) as screen:
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode().splitlines()


def test_a_large_project_folds_its_skips_on_a_terminal_but_not_in_the_log(project):
    for number in range(22):
        project.model(f"m{number}", "-- @warning: n < 0\n" * (number == 1) + "SELECT 1 AS n")
    project.idle()
    for edited in (False, True):
        skips = [line.split("  ")[0] for line in on_a_terminal(project, 200) if " skip " in line]
        assert skips == ["main.m1", f"{21 - edited} models"]
        project.model("m5", "SELECT 2 AS n")
    assert project.cli("logs").stdout.count(" skip ") == 21
    assert project.cli("run").stdout.count(" skip ") == 22


def test_a_long_line_is_broken_between_words(project):
    words = "each of these well-known words stays whole however narrow the terminal"
    project.model("a", f"SELECT error('{words}')")
    lines = on_a_terminal(project, 40)
    assert max(map(len, lines)) <= 40
    assert words in " ".join(" ".join(lines).split())
