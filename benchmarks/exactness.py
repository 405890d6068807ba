"""The property test of incremental maintenance, at length, on every core.

python -m benchmarks.exactness [MODEL_TICKS] [FIRST_SEED]
"""

import sys
import tempfile
import traceback
from collections import Counter
from multiprocessing import Pool

from tests.incremental.generated import run_trial

MODELS = 40
TICKS = 20


def trial(seed: int) -> tuple[Counter[str], Counter[str]]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            return run_trial(folder, seed, MODELS, TICKS)
        except Exception:
            print(f"seed {seed}: {traceback.format_exc()}", file=sys.stderr)
            return Counter(mismatch=1), Counter()


def main(wanted: int = 100_000, seed: int = 1000) -> None:
    actions: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    with Pool(maxtasksperchild=20) as pool:
        for done, refused in pool.imap(trial, range(seed, seed + wanted // TICKS)):
            actions += done
            refusals += refused
            print(f"{actions.total():,} model-ticks so far", file=sys.stderr)
            if actions.total() >= wanted:
                break
    mismatches, worked = actions.pop("mismatch", 0), actions["incremental"] + actions["rebuild"]
    print(f"{actions.total():,} model-ticks, {mismatches} trials with a mismatch: {dict(actions)}")
    print(f"{actions['incremental'] / worked:.1%} of those with work went incrementally. The rebuilds:")
    for reason, count in refusals.most_common():
        print(f"{count:8,}  {reason}")
    sys.exit(bool(mismatches))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
