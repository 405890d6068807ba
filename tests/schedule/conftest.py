import pytest

from ondatra_sched.project.settings import Kubernetes
from ondatra_sched.schedule.kubernetes import driver
from tests.schedule.machines import faked, real
from tests.support import Folder


@pytest.fixture
def shop(tmp_path):
    folder = Folder(tmp_path / "shop")
    folder.model("answer", "SELECT 42 AS n")
    return folder


@pytest.fixture
def systemd():
    with real("systemd") as machine:
        yield machine


@pytest.fixture
def crontab():
    with real("crontab") as machine:
        yield machine


@pytest.fixture
def launchd(tmp_path):
    with faked("launchd", tmp_path / "bin") as machine:
        yield machine


@pytest.fixture
def schtasks(tmp_path):
    with faked("schtasks", tmp_path / "bin") as machine:
        yield machine


@pytest.fixture(params=["systemd", "crontab", "launchd", "schtasks"])
def machine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def cluster_settings(monkeypatch):
    """Lets a CronJob be rendered for a project that does not exist."""
    monkeypatch.setattr(driver, "read_settings", lambda _: Kubernetes("shop:1", "shop", "", "", ""))
