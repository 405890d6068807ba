"""Picks the driver for a connection, by its URL or its path."""

import os
from importlib.util import find_spec
from urllib.parse import unquote

from ondatra_sched.connections.endpoint import Endpoint
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import Connection

_SQLITE = "sqlite:///"


def resolve(layout: Layout, connection: Connection, environment: Environment) -> Endpoint:
    """Returns the endpoint of a connection. Only the driver that it needs is imported."""
    if not connection.url:
        from ondatra_sched.connections.duckdb_file import DuckDBFile

        path = file_of(layout, connection, environment)
        return DuckDBFile(connection, path, layout.relative(path))
    url = environment.expand(connection.url, connection.where)
    if url.startswith(_SQLITE) and url != _SQLITE:
        from ondatra_sched.connections.sqlite import SQLiteFile

        path = _absolute(layout, unquote(url.removeprefix(_SQLITE)))
        return SQLiteFile(connection, path, layout.relative(path))
    if url.startswith(("mysql://", "mariadb://")):
        _need(connection, "pymysql", "MySQL", "mysql")
        from ondatra_sched.connections.mysql import MySQLServer

        return MySQLServer(connection, environment, url, layout.root)
    # A variable may also hold libpq's other form: host=db dbname=shop.
    if url.startswith(("postgresql://", "postgres://")) or ("=" in url and "://" not in url):
        _need(connection, "psycopg", "PostgreSQL", "postgres")
        from ondatra_sched.connections.postgres import PostgresServer

        return PostgresServer(connection, environment, url)
    raise OndatraError(
        f"{connection.where}: the url of connection {connection.name} is not valid.",
        "Write postgresql://user@host/database, mysql://user@host/database or sqlite:///file.db.",
    )


def file_of(layout: Layout, connection: Connection, environment: Environment) -> str:
    """Returns the absolute path of a connection's DuckDB file, without importing DuckDB."""
    return _absolute(layout, environment.expand(connection.path, connection.where))


def _absolute(layout: Layout, written: str) -> str:
    return os.path.normpath(os.path.join(layout.root, os.path.expanduser(written)))


def _need(connection: Connection, module: str, product: str, extra: str) -> None:
    if not find_spec(module):
        raise OndatraError(
            f"{connection.where}: connection {connection.name} needs the {product} driver.",
            f"Install it beside ondatrasql: pip install 'ondatra-sched[{extra}]'.",
        )
