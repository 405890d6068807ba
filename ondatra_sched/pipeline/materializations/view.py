"""A view: only its query is stored."""

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations.write import Write
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.fingerprint import EMPTY, fingerprint
from ondatra_sched.warehouse.write_result import WriteResult


def write(job: Write) -> WriteResult:
    session, target = job.session, job.target
    job.catalog.drop(target.key)
    session.run(f"CREATE VIEW {target.table} AS {job.feed.query()}")
    if not job.feed.is_lasting():
        raise OndatraError(
            "a view cannot read these files: they have to be converted, repaired or cut at a line "
            "as they are read.",
            "Read them in a `table` model.",
        )
    columns = session.columns(target.table)
    if target.scans:
        fingerprint(session, target.table, columns)  # a misread shows only when the rows are read
    ddl = session.value(
        f"SELECT sql FROM duckdb_views() WHERE schema_name = {literal(target.schema)} COLLATE nocase "
        f"AND view_name = {literal(target.name)} AND database_name = current_database()"
    )
    job.state.memory = {"ddl": digest(ddl)}
    return WriteResult(columns, EMPTY, 0, 0)
