"""Takes what child processes and C code print, which goes straight to the descriptors 1 and 2."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

# C code may print while it keeps the interpreter's lock, and then nothing empties the pipe.
_PIPE_BYTES = 1 << 20


@contextmanager
def hearing_descriptors(hear: Callable[[bytes], object]) -> Iterator[None]:
    """`hear` is called in a thread, and must not write to either descriptor."""
    reader, writer = _roomy_pipe()
    # A child that is left running keeps the pipe open, so its end cannot be waited for.
    last_word, heard_all = os.urandom(16).hex().encode() + b"\n", threading.Event()

    def listen() -> None:
        with open(reader, "rb") as pipe:
            for line in iter(lambda: pipe.readline(_PIPE_BYTES), b""):
                with suppress(Exception):  # the pipe must be emptied, whatever becomes of the lines
                    hear(line.removesuffix(last_word))
                if line.endswith(last_word):
                    heard_all.set()

    threading.Thread(target=listen, daemon=True).start()
    with ExitStack() as undo:
        undo.callback(heard_all.wait, 60)
        undo.callback(os.close, writer)
        undo.callback(os.write, writer, last_word)
        for number, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            if stream:  # or it was shut from the start, as under pythonw, and the number may be any file's
                _flush(stream.flush)
                saved = os.dup(number)
                undo.callback(os.close, saved)
                undo.callback(os.dup2, saved, number)
                undo.callback(_flush, stream.flush)
                os.dup2(writer, number)
        undo.callback(_flush_c_streams)
        yield


def _roomy_pipe() -> tuple[int, int]:
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        reading, writing = _winapi.CreatePipe(None, _PIPE_BYTES)
        return msvcrt.open_osfhandle(reading, os.O_NOINHERIT), msvcrt.open_osfhandle(writing, os.O_NOINHERIT)
    reader, writer = os.pipe()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return reader, writer


def _flush(flush: Callable[[], None]) -> None:
    with suppress(OSError, ValueError):
        flush()


def _flush_c_streams() -> None:
    """What printf has held back would come out at exit."""
    with suppress(ImportError, OSError):
        from ctypes import CDLL

        CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
