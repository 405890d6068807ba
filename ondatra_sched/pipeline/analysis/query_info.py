"""Describes what a query depends on, and caches that for the queries that have not changed."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.sources.databases.table_read import TableRead
from ondatra_sched.sources.scan import Scan


class Place(NamedTuple):
    """The bytes of a query that name a relation, and the alias by which the query knows it."""

    start: int
    end: int
    alias: str
    has_alias: bool


class FileRead(NamedTuple):
    scan: Scan
    place: Place | None  # None where the files are only watched, and DuckDB reads them its own way


@dataclass
class QueryInfo:
    tree_hash: str = ""  # a digest that comments and spacing do not change
    tables: list[list[str]] = field(default_factory=list)  # with the schema, where a view's own decides
    reads: list[FileRead] = field(default_factory=list)
    uses: dict[str, str] = field(default_factory=dict)  # `macro m`, `variable v`, `view w`: a digest of each
    definitions: list[str] = field(default_factory=list)  # the keys of those in config/ that it needs to run
    table_reads: list[TableRead] = field(default_factory=list)  # one for each of `reads` from a connection
    edits: list[tuple[int, int, str]] = field(default_factory=list)  # bytes of the text, and their stand-in
    roles: dict[str, str] = field(default_factory=dict)  # of the functions that have one
    always: str = ""  # why it has to run every time
    volatile: bool = False
    daily: bool = False  # it uses the date
    clocks: list[str] = field(default_factory=list)  # expressions that cut the time to an hour or more
    opaque: str = ""  # why it means something else once it is taken apart
    is_sorted: bool = False
    result_order: str = ""  # its ORDER BY, over the columns of its result, if they are enough
    sees_order: bool = False  # its rows depend on the order of its inputs
    unordered: list[list[str]] = field(default_factory=list)  # the tables whose order it still cannot see
    hands_order_on: bool = False  # its rows keep the order of its one input
    is_keyed: bool = False  # a row of it, or of a subquery, stands for several
    collated: bool = False
    sees_position: bool = False  # it asks a reader for a row's file or place
    row_wise: bool = False  # a filter and a projection of one scan
    text: str = ""  # the query with macros that read files written out, if it has any
    end: int = 0  # of the text, without a closing semicolon
    comments: list[tuple[int, str]] = field(default_factory=list)


class QueryInfoCache:
    """Keeps analyses in a disposable file. `context` stands for all that they depend on besides the text."""

    def __init__(self, path: str, context: str) -> None:
        self._path = path
        self._context = context
        self._saved: dict[str, Any] = {}
        self._wanted: dict[str, Any] = {}
        with suppress(OSError, ValueError, KeyError, TypeError), open(path, "rb") as file:
            self._saved = json.load(file)[context]

    def get(self, key: str) -> QueryInfo | None:
        try:
            info = QueryInfo(**self._saved[key])
            info.table_reads = [
                TableRead(connection, tuple(path), tuple(columns), star, tuple(excluded))
                for connection, path, columns, star, excluded in self._saved[key]["table_reads"]
            ]
            info.edits = [(start, end, sql) for start, end, sql in info.edits]
            info.reads = [_file_read(*read) for read in self._saved[key]["reads"]]
        except (KeyError, TypeError, ValueError):
            return None
        self._wanted[key] = self._saved[key]
        return info

    def clear(self) -> None:
        self._saved = {}

    def put(self, key: str, info: QueryInfo) -> None:
        # A path may be worked out from the date, or from a table. A macro written out may hold a secret.
        if not (info.always or info.daily or info.clocks or info.text):
            self._wanted[key] = vars(info)

    def save(self) -> None:
        if self._wanted.keys() != self._saved.keys():
            content = json.dumps({self._context: self._wanted}).encode()
            with suppress(OSError):  # a reader's path or option may come from a variable that is a secret
                write_atomically(self._path, content, durable=False, private=True)


def _file_read(scan: list[Any], place: list[Any] | None) -> FileRead:
    function, patterns, options, wants_filename = scan
    scanned = Scan(function, tuple(patterns), tuple((name, value) for name, value in options), wants_filename)
    return FileRead(scanned, Place(*place) if place else None)
