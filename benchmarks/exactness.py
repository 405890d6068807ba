"""The property test of incremental maintenance, at length.

python -m benchmarks.exactness [MODEL_TICKS] [FIRST_SEED]
"""

import sys
import tempfile
from collections import Counter

from tests.incremental.generated import run_trial

MODELS = 40
TICKS = 10


def main(wanted: int = 100_000, seed: int = 1000) -> None:
    actions: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    while actions.total() < wanted:
        with tempfile.TemporaryDirectory() as folder:
            print(f"seed {seed}: {actions.total():,} model-ticks so far", file=sys.stderr)
            done, refused = run_trial(folder, seed, MODELS, TICKS)
        actions += done
        refusals += refused
        seed += 1
    worked = actions["incremental"] + actions["rebuild"]
    print(f"{actions.total():,} model-ticks, no mismatch: {dict(actions)}")
    print(f"{actions['incremental'] / worked:.1%} of those with work went incrementally. The rebuilds:")
    for reason, count in refusals.most_common():
        print(f"{count:8,}  {reason}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
