import subprocess
import sys

import pytest

from tests.support import REPOSITORY


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGKILL")
def test_kills_in_the_middle_of_incremental_transactions_lose_and_double_nothing():
    argv = [sys.executable, REPOSITORY / "benchmarks/kills.py", "--in-transaction", "--kills", "4"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, done.stdout.startswith("4 kills")) == (0, True), done.stdout + done.stderr
