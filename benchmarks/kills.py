"""Kills runs at random moments, and checks that no row is lost or doubled.

python benchmarks/kills.py [--kills 200] [--seed 0]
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
ROWS_PER_BATCH = 2000
KEYS = 500

FEED = f"""# @kind: append
from pathlib import Path

def fetch(state):
    end = len(list(Path("data").glob("*.csv"))) * {ROWS_PER_BATCH}
    for number in range(state.get("next", 0), end):
        yield {{"id": number}}
    state["next"] = end
"""
FILES = {
    "models/raw/events.sql": "FROM 'data/*.csv'",
    "models/raw/feed.py": FEED,
    "models/kept/events.sql": "-- @kind: append\nFROM raw.events",
    "models/kept/latest.sql": "-- @kind: merge\n-- @unique_key: k\n"
    "SELECT k, max(id) AS id FROM raw.events GROUP BY k",
    "models/mart/totals.sql": "SELECT k, count(*) AS n FROM kept.events JOIN raw.feed USING (id) GROUP BY k",
}
EXPECTED = {
    "raw.events": "FROM truth",
    "raw.feed": "SELECT id FROM truth",
    "kept.events": "FROM truth",
    "kept.latest": "SELECT k, max(id) FROM truth GROUP BY k",
    "mart.totals": "SELECT k, count(*) FROM truth GROUP BY k",
}


class Trial:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.rows = 0
        for name, text in FILES.items():
            self._write(name, text)

    def add_batch(self) -> None:
        ids = range(self.rows, self.rows + ROWS_PER_BATCH)
        self._write(f"data/{self.rows:09}.csv", "id,k\n" + "".join(f"{n},{n % KEYS}\n" for n in ids))
        self.rows += ROWS_PER_BATCH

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
    options = parser.parse_args()
    chance = random.Random(options.seed)
    kills = checks = 0
    run_seconds = 0.5
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder))
        while kills < options.kills:
            # Several in a row, so that a recovery is killed too.
            for _ in range(min(chance.randint(1, 4), options.kills - kills)):
                trial.add_batch()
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
