import pytest

from ondatra_sched.runs.report import FAILED
from ondatra_sched.sources.files import waiting
from tests.files.samples import lines


def _function(name):
    return (
        "read_json"
        if ".json" in name
        else "read_xlsx"
        if name.endswith(("xlsx", "xls", "ods"))
        else "read_csv"
    )


class Source:
    """One model, `t`, over files in a project."""

    def __init__(self, project):
        self.project = project

    def load(self, files, sql=None):
        for name, content in files.items():
            self.project.write(name, content)
        self.project.model("t", sql or f"FROM '{next(iter(files))}'")
        return self.run()

    def run(self):
        return self.project.run()["main.t"]

    def read(self, content, options="", name="a.csv"):
        result = self.load({name: content}, f"FROM {_function(name)}('{name}'{options})")
        assert result.action != FAILED, result.reason
        return self.rows

    def refusal(self, content, options="", name="a.csv"):
        return self.failure(self.load({name: content}, f"FROM {_function(name)}('{name}'{options})"))

    def failure(self, result):
        assert result.action == FAILED
        return result.reason

    def change(self):
        result = self.run()
        assert result.action == "incremental", result.reason
        return result.inserted, result.deleted

    @property
    def rows(self):
        return self.project.query("FROM t")

    @property
    def columns(self):
        return {row[0]: row[1] for row in self.project.query("DESCRIBE t")}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """A file with no final newline would be watched for a second."""
    monkeypatch.setattr(waiting, "QUIET_NS", 0)


@pytest.fixture
def source(project):
    return Source(project)


@pytest.fixture
def glob(source):
    source.load(
        {"d/1.csv": "id,v\n" + lines(range(5)), "d/2.csv": "id,v\n" + lines(range(5, 9))}, "FROM 'd/*.csv'"
    )
    return source
