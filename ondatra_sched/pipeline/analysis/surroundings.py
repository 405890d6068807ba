"""Describes all that a query's meaning depends on besides its text."""

from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from ondatra_sched.warehouse.definitions import Body


class Surroundings(NamedTuple):
    definitions: Mapping[str, list[Body]]  # the macros and views of config/, by their keys there
    variables: Mapping[str, str]  # digests of their values
    foreign_view: Callable[[list[str]], Body | None]  # gives the query of a view that is no model
    resolve: Callable[[list[str]], str | None]  # gives the key of a table, view or model
    temporary: Container[str]  # the names of temporary tables
    connections: Container[str]  # the names of those whose tables we copy
    schemes: tuple[str, ...]  # of the URLs that we read ourselves
    locate: Callable[[str], list[str]]  # gives the paths that DuckDB takes a path for
    digest: Callable[..., str]  # for texts that may hold a secret
