"""Skips the tests that Windows, or Wine alone, cannot run, each with the reason."""

import ctypes
import sys

import pytest

ON_WINDOWS = sys.platform == "win32"
UNDER_WINE = ON_WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")

_GLOB = "test_the_files_and_their_order_are_those_of_duckdb"

# Each reason has the names of its tests, with or without their parameters.
NOT_ON_WINDOWS = {
    "on Windows, a run waits for any program that has the warehouse open": [
        "test_a_read_only_holder_does_not_stop_the_run",
        "test_rows_still_in_the_write_ahead_log_survive_a_read_only_holder",
        "test_a_tick_goes_on_while_a_plan_is_being_built",
    ],
    "a backslash is no part of a name on Windows": ["test_a_backslash_in_the_path_is_named"],
    "its commands are for a POSIX shell": ["test_the_examples_run"],
    "DuckDB orders folders in another way on Windows, and our order is the same everywhere": [
        f"{_GLOB}[d/*/*.csv]"
    ],
    "DuckDB does not see a variable that Python sets on Windows": [f"{_GLOB}[~/*.csv]"],
    "a path with a drive makes no such URL": [f"{_GLOB}[file://{{root}}/o/*]"],
    "the holder's process is not the launcher that the test started": [
        "test_a_read_write_holder_is_waited_for_and_then_named"
    ],
}


def pytest_collection_modifyitems(items):
    for item in items if ON_WINDOWS else ():
        for reason, names in NOT_ON_WINDOWS.items():
            if item.name in names or item.originalname in names:
                item.add_marker(pytest.mark.skip(reason))
        if UNDER_WINE and "git" in item.fixturenames:
            item.add_marker(pytest.mark.skip("no Git for Windows is installed under Wine"))
