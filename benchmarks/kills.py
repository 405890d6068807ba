"""Kills runs at random moments, and checks that no row is lost or doubled.

python benchmarks/kills.py [--kills 200] [--seed 0] [--in-transaction]

Most of a run is spent outside its transactions, so `--in-transaction` aims at those that apply a change.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import duckdb

PROGRAM = Path(sys.executable).with_name("ondatrasql")
FIRST_ROWS = 20_000  # enough for a batch to be applied as a change
ROWS_PER_BATCH = 500
KEYS = 500

# Runs the program, and kills it at or just after the Nth statement of its incremental transactions.
AIMED = """
import os, sys, threading
from ondatra_sched.__main__ import main
from ondatra_sched.pipeline.executor import Executor
from ondatra_sched.warehouse.session import Session

left, delay, is_incremental, is_open = int(sys.argv.pop(1)), float(sys.argv.pop(1)), False, False

def commit(self, *arguments, original=Executor._commit):
    global is_incremental
    is_incremental = self._plan.action == "incremental"
    return original(self, *arguments)

def counting(original):
    def method(self, sql, *arguments):
        global left, is_open
        left -= is_open
        if is_open and left == 0:
            threading.Timer(delay, os.kill, (os.getpid(), 9)).start() if delay else os.kill(os.getpid(), 9)
        is_open = is_incremental and (sql == "BEGIN" or (is_open and sql not in ("COMMIT", "ROLLBACK")))
        return original(self, sql, *arguments)
    return method

Executor._commit, Session.run, Session.rows = commit, counting(Session.run), counting(Session.rows)
try:
    main()
finally:
    print(left)
"""

FEED = f"""# @kind: append
from pathlib import Path

def fetch(state):
    end = {FIRST_ROWS} + (len(list(Path("data").glob("*.csv"))) - 1) * {ROWS_PER_BATCH}
    for number in range(state.get("next", 0), end):
        yield {{"id": number}}
    state["next"] = end
"""
# Rows go as well as come, and the subquery may be stored as a stage.
WEIGHED = (
    "SELECT k, n * weight AS total FROM (SELECT k, count(*) AS n FROM raw.events GROUP BY k) "
    "JOIN raw.weights USING (k)"
)
FILES = {
    "models/raw/events.sql": "FROM 'data/*.csv'",
    "models/raw/feed.py": FEED,
    "models/kept/events.sql": "-- @kind: append\nFROM raw.events",
    "models/kept/latest.sql": "-- @kind: merge\n-- @unique_key: k\n"
    "SELECT k, max(id) AS id FROM raw.events GROUP BY k",
    "models/mart/totals.sql": "SELECT k, count(*) AS n FROM kept.events JOIN raw.feed USING (id) GROUP BY k",
    "models/raw/weights.sql": "FROM 'weights.csv'",
    "models/mart/weighed.sql": WEIGHED,
}
EXPECTED = {
    "raw.events": "FROM truth",
    "raw.feed": "SELECT id FROM truth",
    "kept.events": "FROM truth",
    "kept.latest": "SELECT k, max(id) FROM truth GROUP BY k",
    "mart.totals": "SELECT k, count(*) FROM truth GROUP BY k",
    "raw.weights": "FROM weights",
    "mart.weighed": WEIGHED.replace("raw.events", "truth").replace("raw.weights", "weights"),
}


class Trial:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.rows = 0
        for name, text in FILES.items():
            self._write(name, text)

    def add_batch(self) -> None:
        ids = range(self.rows, self.rows + ROWS_PER_BATCH if self.rows else FIRST_ROWS)
        self._write(f"data/{self.rows:09}.csv", "id,k\n" + "".join(f"{n},{n % KEYS}\n" for n in ids))
        self.rows += len(ids)
        weights = "".join(f"{k},{self.rows if k % 100 == 0 else k}\n" for k in range(KEYS))
        self._write("weights.csv", "k,weight\n" + weights)

    def run_aimed(self, statement: int, delay: float = 0) -> int | None:
        """Returns None if it was killed, and otherwise how many statements it could have been killed at."""
        argv = [sys.executable, "-c", AIMED, str(statement), str(delay), "run"]
        environment = os.environ | {"ONDATRA_INCREMENTAL": "always"}
        done = subprocess.run(argv, cwd=self.root, env=environment, capture_output=True, text=True)
        if done.returncode > 0:
            sys.exit(f"a run failed:\n{done.stdout}{done.stderr}")
        return None if done.returncode else statement - int(done.stdout.split()[-1])

    def run(self, kill_after: float | None = None) -> bool:
        """Returns whether it was killed."""
        with subprocess.Popen([PROGRAM, "run"], cwd=self.root, stdout=subprocess.PIPE, text=True) as process:
            try:
                output = process.communicate(timeout=kill_after)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                return process.wait() != 0
        if process.returncode:
            sys.exit(f"a run that was left alone failed:\n{output}")
        return False

    def wrong_tables(self) -> list[str]:
        with duckdb.connect(self.root / "warehouse.duckdb", read_only=True) as warehouse:
            warehouse.execute(
                f"CREATE TEMP VIEW truth AS SELECT range id, range % {KEYS} k FROM range({self.rows})"
            )
            warehouse.execute(
                "CREATE TEMP TABLE weights AS FROM read_csv(?)", [str(self.root / "weights.csv")]
            )
            differences = {
                table: f"(FROM {table} EXCEPT ALL ({query})) UNION ALL (({query}) EXCEPT ALL FROM {table})"
                for table, query in EXPECTED.items()
            }
            return [table for table, query in differences.items() if warehouse.execute(query).fetchall()]

    def statuses(self) -> Counter[str]:
        history = subprocess.check_output([PROGRAM, "history", "--json", "--limit", "9999"], cwd=self.root)
        return Counter(run["status"] for run in json.loads(history))

    def _write(self, name: str, text: str) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (time.time() - 10,) * 2)  # or the run would wait for it to settle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--in-transaction", action="store_true")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    kills = checks = 0
    run_seconds = 0.5
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder))
        for _ in range(2 * options.in_transaction):  # a first build, and then a change to count
            trial.add_batch()
            statements = trial.run_aimed(0)
        while kills < options.kills:
            # Several in a row, so that a recovery is killed too.
            for _ in range(min(chance.randint(1, 4), options.kills - kills)):
                trial.add_batch()
                if options.in_transaction:
                    delay = chance.choice([0, chance.uniform(0, 0.002)])
                    kills += trial.run_aimed(chance.randint(1, statements), delay) is None
                else:
                    kills += trial.run(kill_after=chance.uniform(0.02, run_seconds))
            began = time.monotonic()
            trial.add_batch()
            trial.run()
            run_seconds = time.monotonic() - began
            checks += 1
            if wrong := trial.wrong_tables():
                sys.exit(f"after {kills} kills with seed {options.seed}, these are wrong: {', '.join(wrong)}")
        statuses = trial.statuses()
    if set(statuses) - {"ok", "interrupted"}:
        sys.exit(f"the history is wrong: {dict(statuses)}")
    print(f"{kills} kills, {checks} checks, {trial.rows:,} rows: none lost or doubled; {dict(statuses)}")


if __name__ == "__main__":
    main()
