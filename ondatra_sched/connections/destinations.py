"""Writes a query's rows to a destination, which is a local path or an `s3://` address."""

import os

from ondatra_sched.project.environment import Environment
from ondatra_sched.project.export_formats import format_of, is_url
from ondatra_sched.warehouse.export import export
from ondatra_sched.warehouse.session import Session


def write_rows(session: Session, query: str, destination: str, environment: Environment) -> int:
    """Replace the destination in one step, and return the number of rows."""
    if not is_url(destination):
        return export(session, query, destination)
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        path = os.path.join(folder, "rows" + format_of(destination))
        rows = export(session, query, path, destination)
        upload(path, destination, environment)
    return rows


def upload(path: str, url: str, environment: Environment) -> None:
    """Put a finished local file at an `s3://` address."""
    from ondatra_sched.connections.s3 import Bucket, split_url

    bucket, key = split_url(url)
    Bucket(bucket, environment).upload(path, key)
