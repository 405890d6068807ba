import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.settings import load_settings

JOB = '[jobs.a]\ncron = "@daily"\nsql = "SELECT 1"\n'


def load(project, text, only_job=None):
    project.write("ondatra.toml", text)
    return load_settings(project.layout, only_job)


def test_the_defaults(project):
    settings = load_settings(project.layout)
    assert (settings.database, settings.timeout, settings.policy.retries) == (project.database, 6 * 3600, 0)


def test_a_job_inherits_the_timeout_and_retries_but_not_the_heartbeat(project):
    top = 'timeout = "1h30m"\nretries = 2\n[alerts]\nheartbeat = "${BEAT}"\n'
    jobs = load(project, top + JOB + JOB.replace(".a", ".b") + 'timeout = "5s"\nretries = 0').jobs
    assert [vars(job.policy) for job in jobs.values()] == [
        {"timeout": 5400, "retries": 2, "heartbeat": ""},
        {"timeout": 5, "retries": 0, "heartbeat": ""},
    ]


def test_lines_are_found_past_text_that_looks_like_keys(project):
    text = '\ufeff# [jobs.b]\r\n[jobs.a]\r\ncron = "@daily"\r\nsql = """\r\n[jobs.b]\r\n"""\r\n'
    text += '[jobs."b"]\r\nsql = "x"\r\ncron = "#"'
    jobs = load(project, text).jobs
    assert [jobs["a"].where("sql"), jobs["b"].where(), jobs["b"].where("cron")] == [
        f"ondatra.toml:{n}" for n in (5, 7, 9)
    ]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('\ntimout = "1h"', 2, "Did you mean timeout?"),
        ("timeout = 30", 1, 'timeout = "30m"'),
        ('timeout = "soon"', 1, "'soon'"),
        ('timeout = "0s"', 1, "above 0"),
        ("retries = -1", 1, "0 to 10"),
        ("retries = true", 1, "whole number"),
        ('[alerts]\ncommand = "mail me"', 2, "must be a list"),
        ('[alerts]\nwebhook = "hooks.example/s3cr3t"', 2, "https://"),
        ('[alerts]\ntimeout = "1h"', 2, "not a known key"),
        ("a = 1\nb = “x”", 2, "straight quotes"),
        ('database = "open', 1, "not valid TOML"),
        (JOB + "crn = 1", 4, "Did you mean cron?"),
        (JOB + 'script = "a.sql"', 1, "both script and sql"),
        ('[jobs.a]\nsql = "SELECT 1"', 1, "has no cron"),
        (JOB + 'connection = "prod"', 4, "not under [connections]"),
        (JOB + 'output = "a.docx"', 4, ".parquet"),
        (JOB + "args = [{a = 1}]", 4, "holds a table"),
        (JOB.replace(".a", '."../x"'), 1, "not a valid job name"),
        (JOB.replace(".a", ".Pipeline"), 1, "reserved"),
        (JOB + JOB.replace(".a", ".A"), 4, "only in case"),
        ("[[jobs]]\nname = 1", 1, "must be a table"),
        ('[connections.a]\nurl = "oracle://u:s3cr3t@h"', 2, "postgresql://"),
        ("[connections.a]", 1, "no url or path"),
    ],
)
def test_a_mistake_has_its_line_and_its_fix(project, text, line, words):
    with pytest.raises(OndatraError) as raised:
        load(project, text)
    assert str(raised.value).startswith(f"ondatra.toml:{line}: ")
    assert words in str(raised.value)
    assert "s3cr3t" not in str(raised.value)


def test_a_mistake_in_one_job_does_not_stop_the_ticks_of_another(project):
    assert list(load(project, JOB + "[jobs.b]\ncrn = 1", only_job="a").jobs) == ["a"]
