"""A job's `send`, and its `output` in S3."""

import pytest

from ondatra_sched import OndatraError
from tests.jobs.writing import add_job, check, log_of, run_job
from tests.runs.services import mailbox, server
from tests.runs.ticks import kept_bytes

__all__ = ["mailbox", "server"]


@pytest.fixture
def shop(project):
    project.query("CREATE TABLE sales AS SELECT range AS id, '<b>@everyone' AS note FROM range(12)")
    return project


def test_a_mail_has_a_short_table_and_the_file(shop, mailbox):
    shop.write(".env", f"MAIL={mailbox.url}")
    report = run_job(shop, "FROM sales", output="out/{job}.xlsx", send=["${MAIL}"])
    (mail,) = mailbox
    assert (report["sent"], mail["Subject"]) == (["${MAIL}"], "shop: report, 12 rows")
    assert mail.get_body(("html",)).get_content().count("&lt;b&gt;@everyone") == 10
    files = {part.get_filename(): part.get_content() for part in mail.iter_attachments()}
    assert files == {"report.xlsx": (shop.root / "out/report.xlsx").read_bytes()}


def test_a_result_with_no_rows_sends_nothing(shop, server):
    report = run_job(shop, "FROM sales WHERE id < 0", send=[f"json://{server.address}/"])
    assert (report["status"], report["sent"], server.heard) == ("ok", [], [])


def test_rows_that_were_not_sent_are_not_deleted(shop, server):
    server.status = 503
    report = run_job(shop, "DELETE FROM sales RETURNING *", send=[f"json://{server.address}/s3cr3t-path"])
    assert ("cannot send to json" in report["error"], len(shop.rows("sales"))) == (True, 12)
    assert b"s3cr3t" not in kept_bytes(shop)


def test_a_file_that_the_service_refuses_is_left_out(shop, server):
    server.judge = lambda heard, _: 413 if heard.body["attachments"] else 200
    assert run_job(shop, "FROM sales", output="a.csv", send=[f"json://{server.address}/"])["error"] is None
    assert "refused the file a.csv" in server.heard[0].body["message"]


@pytest.mark.parametrize(
    ("sql", "url", "reason"),
    [
        ("FROM sales", "nosuch://x", "does not know this URL"),
        ("FROM sales", "${UNSET}", "is not set"),
        ("DELETE FROM sales", "json://127.0.0.1", "no statement that gives rows"),
    ],
)
def test_a_mistake_is_refused_when_the_job_is_added(shop, sql, url, reason):
    add_job(shop, sql, send=[url])
    with pytest.raises(OndatraError, match=rf"ondatra\.toml:4: .*{reason}"):
        check(shop)


def test_an_output_in_s3_is_uploaded_and_attached(shop, bucket, mailbox):
    shop.write(".env", f"{bucket.dotenv}\nLAKE={bucket.url}")
    report = run_job(shop, "SELECT count(*) AS n FROM sales", output="${LAKE}/{job}.csv", send=[mailbox.url])
    assert (report["error"], bucket.get("report.csv").split()) == (None, [b"n", b"12"])
    assert [part.get_filename() for part in mailbox[0].iter_attachments()] == ["report.csv"]
    assert "saved ${LAKE}/report.csv" in log_of(shop) and not list(shop.root.rglob("*.draft"))
