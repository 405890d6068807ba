import os
import shutil

import pytest

from tests.support import Folder

pytest_plugins = ["tests.platforms", "tests.servers", "tests.remote.s3_server"]

# Actions then do not depend on measured times, and a fault in the incremental code is fatal.
os.environ["ONDATRA_INCREMENTAL"] = "always"


@pytest.fixture(autouse=True, scope="session")
def no_schedulers(tmp_path_factory):
    """The machine's own are out of reach. tests/schedule/machines.py starts private ones."""
    folder = tmp_path_factory.mktemp("refusing")
    for name in filter(shutil.which, ("crontab", "systemctl", "loginctl", "launchctl")):
        (folder / name).write_text("#!/bin/sh\necho 'no crontab for tests, and no manager' >&2\nexit 1\n")
        (folder / name).chmod(0o755)
    if os.name == "nt":
        (folder / "schtasks.bat").write_text(
            '@if "%2" == "/fo" exit /b 0\n@echo no tasks for tests, and none may be made 1>&2\n@exit /b 1\n'
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the user's own schedules or state."""
    home = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):  # the last is platformdirs'
        monkeypatch.setenv(name, str(home))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "no-runtime"))
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
    return home


@pytest.fixture
def project(tmp_path):
    return Folder(tmp_path / "shop")
