"""The script that a source's process runs. It reads a request from its folder, and writes a result there.

A process pool that the source starts runs this file again in each worker, as `__mp_main__`.
"""

import gc
import json
import os
import signal
import sys
import threading
from typing import Any

FOLDER_VARIABLE = "_ONDATRA_FETCH"
REQUEST, RESULT, IMPORTS = "request.json", "result.json", "imports.jsonl"

_LINGER_SECONDS = 2.0


def _prepare(folder: str) -> dict[str, Any]:
    """Make the project's modules importable, and return the request."""
    with open(os.path.join(folder, REQUEST), "rb") as file:
        request: dict[str, Any] = json.load(file)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if __name__ == "__main__":  # a worker has been given its parent's path
        sys.path[:] = request["sys.path"]

    from ondatra_sched.sources.python.importing import ProjectCode

    request["project"] = ProjectCode(request["root"], request["code"], os.path.join(folder, IMPORTS))
    request["project"].install()
    return request


def _main(folder: str) -> None:
    gc.set_threshold(200_000)  # or each few hundred rows would start a search for garbage
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request = _prepare(folder)
    sys.argv = [request["path"]]

    from ondatra_sched.sources.python.call import call_source

    result = call_source(request["project"], request["path"], request["state"], request["db"], folder)
    with open(os.path.join(folder, RESULT), "w", encoding="ascii") as file:
        json.dump(result, file)
    # Python waits for any thread or process that the source left behind.
    timer = threading.Timer(_LINGER_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


if __name__ == "__main__":
    _main(os.environ[FOLDER_VARIABLE])
elif __name__ == "__mp_main__" and FOLDER_VARIABLE in os.environ:
    _prepare(os.environ[FOLDER_VARIABLE])
