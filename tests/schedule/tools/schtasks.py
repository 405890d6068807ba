"""A stand-in for a German schtasks, which writes in code page 850. Its tasks are in ~/Tasks."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

TASKS = Path.home() / "Tasks"
TASKS.mkdir(exist_ok=True)
verb, *options = sys.argv[1:]


def value(option):
    return options[options.index(option) + 1]


def is_running(pid):
    """Its `cmdline` would not tell, since that is empty for a moment in each exec."""
    try:
        return b"State:\tZ" not in Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return False


def fail(complaint):
    sys.stderr.buffer.write(f"FEHLER: {complaint}\r\n".encode("cp850"))
    sys.exit(1)


def show(text):
    sys.stdout.buffer.write(text.encode("cp850", "replace"))
    sys.exit(0)


refusal = Path.home() / f"deny-{verb[1:]}"
if refusal.exists():
    refusal.unlink()
    fail("Zugriff verweigert")
if verb == "/query" and "/tn" not in options:
    names = ["Microsoft\\Windows\\Überprüfung", *os.listdir(TASKS)]
    show("".join(f'"\\{name}","08.04.2027 14:05:00","Bereit"\r\n' for name in names for _trigger in range(2)))
alike = (path for path in TASKS.iterdir() if path.name.lower() == value("/tn").lower())
task = next(alike, TASKS / value("/tn"))
if verb == "/create":
    data = Path(value("/xml")).read_bytes()
    if not data.startswith("\ufeff<?xml".encode("utf-16-le")) or (task.exists() and "/f" not in options):
        fail("Die Aufgaben-XML ist ungültig.")
    task.write_bytes(data)
    show("ERFOLGREICH: Die geplante Aufgabe wurde erstellt.\r\n")
if not task.exists():
    fail("Das System kann die angegebene Datei nicht finden.")
text = task.read_bytes().decode("utf-16")
if verb == "/query":  # Windows leaves out what is at its default
    show(re.sub(r"<Enabled>true</Enabled>|<StopAtDurationEnd>false</StopAtDurationEnd>", "", text))
if verb == "/delete" and "/f" in options:
    task.unlink()
    show("ERFOLGREICH: Die geplante Aufgabe wurde gelöscht.\r\n")
definition = ElementTree.fromstring(task.read_bytes())
if verb != "/run" or definition.findtext("{*}Settings/{*}Enabled") == "false":
    fail("Die geplante Aufgabe ist deaktiviert.")
command = f"{definition.findtext('.//{*}Command')} {definition.findtext('.//{*}Arguments')}"
pid_file = Path.home() / f"{task.name}.pid"
quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# IgnoreNew: a task that is still running is not started again.
if os.name == "nt":
    with suppress(PermissionError):  # it holds this file as its stdin
        pid_file.unlink(missing_ok=True)
        with open(pid_file, "w+") as held:
            subprocess.Popen(command, stdin=held, cwd="/", **quiet)
else:
    if not (pid_file.exists() and is_running(pid_file.read_text())):
        environment = {name: os.environ[name] for name in ("HOME", "PATH")}
        process = subprocess.Popen(shlex.split(command), env=environment, cwd="/", **quiet)
        pid_file.write_text(str(process.pid))
show("ERFOLGREICH: Es wurde versucht, die geplante Aufgabe auszuführen.\r\n")
