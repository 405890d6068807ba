"""A stand-in for launchctl, with its exit codes. Its state is ~/launchctl.json."""

import fcntl
import json
import os
import plistlib
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

STATE = Path.home() / "launchctl.json"
fcntl.flock(os.open(Path.home(), os.O_RDONLY), fcntl.LOCK_EX)  # launchd takes one request at a time
state = {"gui": True, "loaded": {}, "disabled": [], "lingering": 0, "fail": {}, "calls": []}
state |= json.loads(STATE.read_text()) if STATE.exists() else {}
verb, target, *rest = sys.argv[1:]
state["calls"].append(verb)


def is_running(pid):
    """Its `cmdline` would not tell, since that is empty for a moment in each exec."""
    try:
        return b"State:\tZ" not in Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return False


def answer(code, complaint=""):
    STATE.write_text(json.dumps(state))
    print(complaint, file=sys.stderr)
    sys.exit(code)


if state["fail"].get(verb):
    code = state["fail"][verb].pop(0)
    answer(code, f"{verb.capitalize()} failed: {code}")
if target.startswith("gui/") and not state["gui"]:
    answer(125, "Could not print domain: 125: Domain does not support specified action")
job = state["loaded"].get(target)

if verb == "print" and (job or target.count("/") == 1):
    print(f"{target} = {{\n\tstate = not running\n}}")
    answer(0)
if verb == "enable":
    state["disabled"] = [name for name in state["disabled"] if name != target]
    answer(0)
if verb == "bootstrap":
    agent = plistlib.loads(Path(rest[0]).read_bytes())
    name = f"{target}/{agent['Label']}"
    wrong_session = target.startswith("user/") != (agent.get("LimitLoadToSessionType") == "Background")
    others_may_write = os.stat(rest[0]).st_mode & 0o022
    if state["lingering"]:
        state["lingering"] -= 1
    elif not (name in state["loaded"] or name in state["disabled"] or wrong_session or others_may_write):
        state["loaded"][name] = agent
        answer(0)
    answer(5, "Bootstrap failed: 5: Input/output error")
if verb == "bootout":
    if not job:
        answer(3, "Boot-out failed: 3: No such process")
    del state["loaded"][target]
    state["lingering"] = 1
    if "pid" in job:
        with suppress(ProcessLookupError):
            os.kill(job["pid"], signal.SIGTERM)
    answer(0)
if verb == "kickstart" and job:
    if not is_running(job.get("pid")):
        with open(job["StandardOutPath"], "ab") as log:
            job["pid"] = subprocess.Popen(
                job["ProgramArguments"],
                env={"HOME": str(Path.home()), "PATH": os.environ["PATH"], **job["EnvironmentVariables"]},
                cwd="/",
                stdout=log,
                stderr=log,
                process_group=0,
            ).pid
    answer(0)
answer(113, f'Could not find service "{target}" in domain for user')
