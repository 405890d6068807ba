import json

import pytest

from tests.servers import OWNER, PASSWORD


@pytest.fixture
def postgres(postgres_server, project):
    """A connection to a new database, which the project knows as `pg`."""
    name = postgres_server.new_database()
    url = f"postgresql://{OWNER}:${{REPORT_PASSWORD}}@/{name}?host={postgres_server.folder}"
    project.write("ondatra.toml", f"[connections.pg]\nurl = {json.dumps(url)}\n")
    project.write(".env", f"REPORT_PASSWORD='{PASSWORD}'\n")
    with postgres_server.connect(name) as connection:
        connection.execute("CREATE TABLE sales (region text, year int, amount numeric)")
        connection.execute(
            "INSERT INTO sales VALUES ('north', 2027, 10.5), ('north', 2026, 1), ('south', 2027, 2)"
        )
        yield connection
