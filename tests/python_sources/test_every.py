"""`# @every` keeps a source, and the tick, at rest between times."""

import time

from ondatra_sched.runs.snapshot import idle_report

SOURCE = "# @every: 1h\ndef fetch(state):\n    open('calls.txt', 'a').write('x')\n    yield {'a': 1}\n"


def test_it_is_fetched_no_more_often_and_the_tick_is_idle_until_then(project, monkeypatch):
    project.write("models/api.py", SOURCE)
    project.model("after", "FROM api")
    results, _ = project.idle()
    assert "1h" in results[0].reason
    assert project.actions() == {"main.api": "skip", "main.after": "skip"}
    assert (project.root / "calls.txt").read_text() == "x"

    later = time.time() + 3599  # a timer may be a moment early
    monkeypatch.setattr(time, "time", lambda: later)
    assert idle_report(project.layout, project.database) is None
    for _ in range(2):
        assert project.actions() == {"main.api": "skip", "main.after": "skip"}
        assert (project.root / "calls.txt").read_text() == "xx"


def test_an_edit_is_fetched_at_once(project):
    project.write("models/api.py", SOURCE)
    project.run()
    project.write("models/api.py", SOURCE.replace("1}", "2}"))
    project.run()
    assert project.rows("api") == [(2,)]


def test_a_length_of_time_that_is_not_one_is_refused(project):
    project.write("models/api.py", SOURCE.replace("1h", "often"))
    assert "api.py:1: @every is often" in project.run()["main.api"].reason
