"""Runs another program so that neither it nor its children outlive the run."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

_LONGEST_LINE = 1 << 20
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2.0


def run_child(
    argv: Sequence[str],
    *,
    cwd: str,
    env: Mapping[str, str],
    hear: Callable[[str], None],
    cancel: threading.Event | None = None,
    stop_signal: int = signal.SIGTERM,
) -> int:
    """Run a program to its end, and return its exit code. A thread passes each line that it prints to `hear`.

    A KeyboardInterrupt ends it, and so does `cancel`, which then raises one. On POSIX it first gets
    `stop_signal`, and a moment to clean up.
    """
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # Not Thread.join, which takes the thread for finished once a KeyboardInterrupt has hit it.
    heard_all = threading.Event()
    heard_all.set()
    try:
        with _process_tree(argv, stop_signal, cwd=cwd, env=env, **streams) as process:
            heard_all.clear()
            threading.Thread(target=_listen, args=(process.stdout, hear, heard_all), daemon=True).start()
            while process.poll() is None:
                if cancel and cancel.is_set():
                    raise KeyboardInterrupt
                if heard_all.wait(_POLL_SECONDS):
                    _wait(process, _POLL_SECONDS)
    finally:
        heard_all.wait(_GRACE_SECONDS)  # a daemon that left the tree may hold the pipe open for good
    return process.returncode


def _listen(pipe: IO[bytes], hear: Callable[[str], None], heard_all: threading.Event) -> None:
    with pipe:
        while line := pipe.readline(_LONGEST_LINE):
            # A progress bar draws over itself; its last state is the one to keep.
            text = line.rstrip(b"\r\n").rpartition(b"\r")[2].decode(errors="backslashreplace")
            with suppress(Exception):  # the pipe must be emptied, whatever becomes of the lines
                hear(text)
    heard_all.set()


def _wait(process: subprocess.Popen[bytes], seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _CREATE_SUSPENDED = 0x4
    _EXTENDED_LIMITS = 9
    _KILL_ON_JOB_CLOSE = 0x2000

    class _JobLimits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the fields that stay zero run together."""

        _fields_ = (
            ("time_limits", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("working_set", ctypes.c_size_t * 2),
            ("active_processes", wintypes.DWORD),
            ("affinity", ctypes.c_size_t),
            ("classes", wintypes.DWORD * 2),
            ("io_counters", ctypes.c_uint64 * 6),
            ("memory", ctypes.c_size_t * 4),
        )

    @contextmanager
    def _process_tree(argv: Sequence[str], _signal: int, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Start the program in a job, which Windows ends when our handle closes, even if we are killed."""
        kernel, limits = ctypes.WinDLL("kernel32", use_last_error=True), _JobLimits(flags=_KILL_ON_JOB_CLOSE)
        kernel.CreateJobObjectW.restype = wintypes.HANDLE
        if argv[0] == sys.executable and argv[0].lower().endswith("pythonw.exe"):
            # pythonw has no hidden console to hand on, so each program that it started would open a window.
            argv = [os.path.join(os.path.dirname(argv[0]), "python.exe"), *argv[1:]]
        # It starts suspended, so that it has no child before it is in the job.
        flags = subprocess.CREATE_NO_WINDOW | _CREATE_SUSPENDED
        process = subprocess.Popen(argv, creationflags=flags, **options)
        job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
        try:
            handle = wintypes.HANDLE(vars(process)["_handle"])
            size = ctypes.sizeof(limits)
            is_limited = kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), size)
            if not (is_limited and kernel.AssignProcessToJobObject(job, handle)):
                raise ctypes.WinError(ctypes.get_last_error())
            ctypes.WinDLL("ntdll").NtResumeProcess(handle)
            yield process
        finally:
            kernel.CloseHandle(job)
            process.kill()
            process.wait()

else:

    @contextmanager
    def _process_tree(argv: Sequence[str], number: int, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Start the program in a process group, which a shell kills when our pipe to it closes.

        The pipe closes even if we are killed, and the shell acts even if the program is stuck in C code.
        """
        script = "read group && { read _; kill -s KILL -- -$group; } 2>/dev/null"
        with subprocess.Popen(
            script, shell=True, stdin=subprocess.PIPE, bufsize=0, env={}, start_new_session=True
        ) as guard:
            process = subprocess.Popen(argv, start_new_session=True, **options)
            try:
                assert guard.stdin
                guard.stdin.write(b"%d\n" % process.pid)
                yield process
            except BaseException:
                _signal_group(process, number)
                _wait(process, _GRACE_SECONDS)
                raise
            finally:
                _signal_group(process, signal.SIGKILL)
                guard.kill()
                process.wait()

    def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            os.killpg(process.pid, number)
