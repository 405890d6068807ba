"""The project under examples/, on a real PostgreSQL and a real mail server."""

import io
import re
import shutil
from zoneinfo import ZoneInfo

import openpyxl

from tests.runs.services import mailbox
from tests.runs.ticks import printed, tick
from tests.servers import READER
from tests.support import REPOSITORY, Folder, wait_out_midnight

__all__ = ["mailbox"]

REVENUE = """
SELECT (ordered_at AT TIME ZONE 'Europe/Paris')::date, count(DISTINCT id), sum(quantity * price)
FROM orders JOIN order_lines ON order_id = id WHERE status = 'paid' GROUP BY 1 ORDER BY 1
"""


def test_the_shop(tmp_path, postgres_server, mailbox):
    wait_out_midnight(ZoneInfo("Europe/Paris"))  # or `verify` finds a model of current_date a day behind
    shop = Folder(shutil.copytree(REPOSITORY / "examples/shop", tmp_path / "shop"))
    name = postgres_server.new_database()

    def ask(*statements):
        return postgres_server.execute(*statements, database=name)

    ask((shop.root / "shop.sql").read_text())
    urls = {
        "SHOP_URL": postgres_server.url(name, READER),
        "REPORTING_URL": postgres_server.url(name),
        "TEAM_CHANNEL": mailbox.url,
        "FINANCE_MAIL": mailbox.url,
    }
    shop.write(".env", "".join(f"{key}='{url}'\n" for key, url in urls.items()))
    first = shop.cli("run")
    assert first.returncode == 0, first.stdout + first.stderr
    assert ask("SELECT * FROM dashboard.daily_revenue ORDER BY 1") == ask(REVENUE)
    assert len(shop.rows("mart.forecast")) == 7
    assert not shop.query("FROM duckdb_columns() WHERE column_name = 'password_hash'")

    ask(
        "DELETE FROM orders WHERE ordered_at > now() - interval '9 hours'",
        "UPDATE products SET price = 7 WHERE id = 1",
    )
    assert (tick(shop).returncode, len(shop.rows("mart.price_history"))) == (0, 5)
    assert ask("SELECT * FROM dashboard.daily_revenue ORDER BY 1") == ask(REVENUE)
    (alert,) = mailbox
    assert "staging.orders" in alert.get_body().get_content()
    assert printed(shop.cli("verify", "--json"))["status"] == "ok"

    assert shop.cli("run", "--job", "month-end").returncode == 0
    (attached,) = mailbox[1].iter_attachments()
    sheet = openpyxl.load_workbook(io.BytesIO(attached.get_content())).active
    assert sheet.max_row == 1 + len(shop.rows("mart.against_budget"))


def test_the_readmes_opening(project, postgres_server):
    name = postgres_server.new_database()
    rows = "SELECT timestamp '2027-01-01 10:00' AS ordered_at, 5 AS amount FROM generate_series(1, 2)"
    postgres_server.execute(f"CREATE TABLE orders AS {rows}", database=name)
    settings, model = re.findall(
        r"```(?:toml|sql)\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL
    )
    project.write("ondatra.toml", re.sub(r'(?<=url = ")[^"]*', postgres_server.url(name, READER), settings))
    project.model("mart.daily", model)
    project.run()
    assert project.query("SELECT day::VARCHAR, revenue FROM mart.daily") == [("2027-01-01", 10)]
