"""Describes where a walk through a query is, and what it finds there."""

from collections.abc import Mapping
from typing import NamedTuple

from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse.definitions import Body


class Scope(NamedTuple):
    """What names mean at one point of a query."""

    bare: dict[str, list[str]]  # collects the tables that the nearest view names without a schema
    schema: str = ""  # of the stored view that is being bound, in which DuckDB looks first
    ctes: frozenset[str] = frozenset()
    callers_ctes: frozenset[str] = frozenset()  # those of `ctes` that a macro sees because it is pasted in
    within: tuple[str, ...] = ()  # the macros and views being followed
    arguments: Mapping[str, Tree] = {}
    can_inline: bool = True  # each of `within` can be written out in its caller

    def with_cte(self, name: str) -> "Scope":
        own = {name.lower()}
        return self._replace(ctes=self.ctes | own, callers_ctes=self.callers_ctes - own)


class Site(NamedTuple):
    """A read of files, or of a connection's table, in the query or in a definition that it uses."""

    scan: Scan
    ref: Tree | None  # None where no other relation can be put in its place
    alias: str
    scope: Scope


class Inlining(NamedTuple):
    """A view or table macro of the query's own FROM clauses under which there is a site to replace."""

    ref: Tree
    body: Body
    arguments: Mapping[str, Tree]
    hidden: Mapping[str, list[str]]  # names in a view that would mean something else in the query
