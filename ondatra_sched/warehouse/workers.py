"""Threads that work on one database at once, each through a session of its own.

Only their statements overlap. One thread at a time runs Python, and gives way at each statement, so what
the threads share needs no locks of its own. Nor may one be held across a statement: before Python 3.12,
`cached_property` holds one.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.session import QueryError, Row, Session

_SHARED = "_ondatra_shared"
_numbers = count()
_HAS_NO_PLAN = ("BEGIN", "COMMIT", "ROLLBACK", "DROP ")
_WAIT_SECONDS = 0.01  # on Windows, Ctrl-C does not end a longer wait


class _Stopped(BaseException):
    """Another thread has raised, so this one only rolls back."""


def shared(session: Session, relation: str) -> str:
    """Return the rows in a table that every session sees, until the database is closed."""
    if relation.startswith(_SHARED):
        return relation
    name = f"{_SHARED}.main.rows_{next(_numbers)}"
    session.run(f"CREATE TABLE {name} AS FROM {relation}")
    return name


class Workers:
    def __init__(self, main: Session, threads: int, setup: Sequence[str] = ()) -> None:
        """Open a session for each thread, and run `setup` in each."""
        self.main = main  # a worker may use it too, and then does not give way
        self.turn = threading.Condition(threading.Lock())
        self.queue: deque[Worker] = deque()  # those that are about to begin a statement
        self.running = 0  # statements
        self.disabled = ""  # the optimizers that those run without
        self.errors: list[BaseException] = []
        zone, self._threshold = main.rows(
            "SELECT current_setting('TimeZone'), current_setting('checkpoint_threshold')"
        )[0]
        setup = [f"SET enable_progress_bar = false; SET TimeZone = {literal(zone)}", *setup]
        self._sessions = [Worker(self, setup) for _ in range(threads)]

    def run(self, work: "Callable[[Worker], None]") -> None:
        """Call `work` in a thread for each session, and close them. If one raises, all stop, as does this."""
        main, sessions = self.main, self._sessions
        threads = [threading.Thread(target=self._work, args=(work, one), daemon=True) for one in sessions]
        main.run(f"ATTACH IF NOT EXISTS ':memory:' AS {_SHARED}")
        # A checkpoint gives rows new ids, also under a transaction that has only read the old ones so far.
        main.run("SET checkpoint_threshold = '1000TB'")
        try:
            for thread in threads:
                thread.start()
            # Not by join(): a signal in that makes Python 3.11 take a running thread for ended.
            for session in sessions:
                while not (self.errors or session.ended.wait(_WAIT_SECONDS)):
                    pass
        except BaseException as error:
            self.errors.insert(0, error)
        for thread in threads:
            while thread.is_alive():
                for session in sessions if self.errors else ():
                    session.connection.interrupt()
                thread.join(_WAIT_SECONDS)
        with suppress(QueryError):  # after a fatal error, such as a full disk
            for session in sessions:
                session.close()
            main.disable_optimizers("")
            main.run(f"SET checkpoint_threshold = {literal(self._threshold)}")
        if self.errors:
            raise self.errors[0]

    def _work(self, work: "Callable[[Worker], None]", session: "Worker") -> None:
        with self.turn:
            try:
                work(session)
            except BaseException as error:
                self.errors.append(error)
            self.turn.notify_all()
            session.ended.set()


class Worker(Session):
    def __init__(self, workers: Workers, setup: Sequence[str]) -> None:
        self._workers = workers
        self.ended = threading.Event()
        self._disabled = ""
        self._waits = (0.0, 0.0)  # the seconds of those that have ended, and when the present one began
        self._start(workers.main.connection.cursor())
        for sql in setup:
            super().run(sql)

    def run(self, sql: str, parameters: Sequence[object] | Mapping[str, object] | None = None) -> None:
        with self._giving_way(sql):
            super().run(sql, parameters)

    def rows(self, sql: str) -> list[Row]:
        with self._giving_way(sql):
            return super().rows(sql)

    def disable_optimizers(self, names: str) -> None:
        self._disabled = names

    def seconds_waited(self) -> float:
        ended, since = self._waits
        return ended + (time.perf_counter() - since if since else 0)

    def wait_for(self, condition: Callable[[], object]) -> None:
        """Let the other threads run until the condition holds."""
        workers = self._workers
        workers.turn.notify_all()
        with self._waiting():
            workers.turn.wait_for(lambda: workers.errors or condition())
        if workers.errors:
            raise _Stopped

    @contextmanager
    def _giving_way(self, sql: str) -> Iterator[None]:
        """DuckDB has one `disabled_optimizers` for all sessions, so queries overlap only if they agree."""
        workers, has_plan = self._workers, not sql.startswith(_HAS_NO_PLAN)
        if has_plan:
            workers.queue.append(self)
            self.wait_for(
                lambda: (
                    workers.queue[0] is self and (workers.disabled == self._disabled or not workers.running)
                )
            )
            workers.queue.popleft()
            if workers.disabled != self._disabled:
                workers.main.disable_optimizers(self._disabled)
                workers.disabled = self._disabled
        workers.running += has_plan
        workers.turn.notify_all()
        workers.turn.release()
        try:
            yield
        finally:
            with self._waiting():
                workers.turn.acquire()
            workers.running -= has_plan

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waits = (self._waits[0], time.perf_counter())
        yield
        self._waits = (self.seconds_waited(), 0)
