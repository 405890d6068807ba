"""Picks the code that reads a connection's database, and asks a server for an idle tick."""

from importlib import import_module
from typing import Any

from ondatra_sched.connections.endpoint import Endpoint
from ondatra_sched.connections.resolving import resolve
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.sources.databases.database import Database

# By the endpoint's kind. Each is imported only when it is needed, since its driver may be missing.
_CLASSES = {
    "postgres": ("postgres", "PostgresDatabase"),
    "mysql": ("mysql", "MySQLDatabase"),
    "sqlite": ("sqlite", "SQLiteDatabase"),
    "duckdb": ("duckdb_file", "DuckDBDatabase"),
}


def database_at(endpoint: Endpoint) -> Database:
    module, name = _CLASSES[endpoint.kind]
    database: Database = getattr(import_module(f"{__package__}.{module}"), name)(endpoint)
    return database


def probe(layout: Layout, argument: Any) -> str:
    """Returns a server's position, with no warehouse open and no DuckDB imported."""
    name, paths = argument
    connection = load_settings(layout, PIPELINE).connections[name]
    return database_at(resolve(layout, connection, Environment(layout))).position(paths)
