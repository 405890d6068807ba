"""The interface of a format, which gives SQL for the rows of its files."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.copies import Copies, Piece
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sources.formats.options import HIVE, Options, arguments
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.quoting import identifier, literal, literals
from ondatra_sched.warehouse.session import Column, QueryError, Session

FILE_INDEX = "_ondatra_file"


class FileColumn(NamedTuple):
    name: str
    type: str
    convention: str | None = None  # its text's decimal mark, date format or quoting; None if it has no text


class Hints(NamedTuple):
    """Holds what is known of a scan besides its files, which decides what they leave in doubt."""

    query: str = ""  # the model's SQL
    earlier: Sequence[FileColumn] = ()  # the columns of the last build
    names: Mapping[str, str] = {}  # the URL of each file that is a mirror
    may_be_empty: bool = False  # the model keeps its rows, so an empty file loses none
    had_no_header: bool = False  # in a build that stored no columns


class Reader:
    """This base leaves every choice to DuckDB, and so reads only in full."""

    def __init__(
        self,
        session: Session,
        scan: Scan,
        options: Options,
        files: list[File],
        copies: Copies,
        hints: Hints,
    ) -> None:
        self.session, self.scan, self.options, self.hints = session, scan, options, hints
        self.files, self.copies = files, copies
        self.whole = [Piece(file) for file in files]
        self.partitions: list[Column] = []
        self.adds_filename = False
        self.notes: dict[str, str] = {}  # for the user, by column

    @classmethod
    def accepts(cls, options: Options) -> bool:
        """Tell whether this reader can honour the options."""
        return True

    @classmethod
    def is_by_line(cls, options: Options, path: str) -> bool:
        """Tell whether some of the file's lines can be read without the others."""
        return False

    def inspect(self, changed: list[Piece], known_schema: str | None) -> None:
        """Choose the columns and types, looking as far as possible only at what changed."""

    def schema(self) -> object:
        """Return a value that stays equal while old rows stay right; None if files cannot be read apart."""
        return None

    def columns(self) -> list[FileColumn]:
        return [FileColumn(*column) for column in self.session.columns(f"FROM {self.rows(self.whole[:1])}")]

    def fields(self) -> list[FileColumn]:
        """Return the fields inside columns whose types were inferred from text, named as in `o.tags[]`."""
        return []

    def stand_in(self, changed: list[Piece]) -> list[FileColumn]:
        """Return the columns to use if the files have no rows from which to tell their types."""
        return [] if self.files else list(self.hints.earlier)

    def rows(self, pieces: list[Piece], *, indexed: bool = False) -> str:
        """Return a relation; if `indexed`, with each row's file in the last column, FILE_INDEX."""
        careful = {"sample_size": "-1", "union_by_name": "true"} if "columns" not in self.options else {}
        return call(self.scan.function, (piece.file.path for piece in pieces), careful | self.options.sql)

    def reconsider(self, error: QueryError, pieces: list[Piece]) -> bool:
        """Tell whether reading these pieces again would go differently. Raise if they are at fault."""
        return False

    @property
    def depends_on_paths(self) -> bool:
        return bool(self.partitions) or self.adds_filename or "filename" in self.options

    def find_partitions(self) -> None:
        """Pin the columns of `key=value` folders, which DuckDB derives from all the paths together."""
        paths = [file.path for file in self.files]
        if self.options.among(HIVE) or any("=" in path for path in paths):
            unread = {"auto_detect": "false", "columns": f"{{{FILE_INDEX}: 'VARCHAR'}}"}
            found = self.session.columns(f"FROM {call('read_csv', paths, unread | self.options.among(HIVE))}")
            self.partitions = found[1:]

    def partition_options(self) -> dict[str, str]:
        if not self.partitions:
            return {"hive_partitioning": "false"}
        return {"hive_partitioning": "true", "hive_types": struct(self.partitions)}

    def find_filename(self, names: Iterable[str]) -> str | None:
        """Return the column for each row's file, if an option or the query asks for one."""
        if asked := self.options.get("filename"):
            return asked if isinstance(asked, str) else "filename"
        taken = {name.lower() for name in (*names, *(column.name for column in self.partitions))}
        self.adds_filename = self.scan.wants_filename and "filename" not in taken
        return "filename" if self.adds_filename else None

    def filename(self, index: str) -> str:
        return f"[{literals(self.hints.names.get(file.path, file.path) for file in self.files)}][{index} + 1]"

    def refuse_strangers(self, names: Mapping[str, Collection[str]]) -> None:
        """Refuse a file that shares no column with the rest. `names` has the columns of each file schema."""
        counts = Counter(file.schema for file in self.files if names.get(file.schema))
        if len(counts) < 2 or self.options.flag("union_by_name"):
            return
        apart = {schema: {name.lower() for name in names[schema]} for schema in counts}
        earlier = {column.name.lower() for column in self.hints.earlier}
        usual = max(counts, key=lambda one: (bool(apart[one] & earlier), len(apart[one]) > 1, counts[one]))
        shared = apart.pop(usual)
        while joined := [schema for schema, own in apart.items() if own & shared]:
            shared.update(*map(apart.pop, joined))
        if odd := next((file for file in self.files if file.schema in apart), None):
            other = next(file.path for file in self.files if file.schema == usual)
            raise OndatraError(
                f"{odd.path} shares no column with {other}: it has {', '.join(names[odd.schema])[:80]}.",
                f"Remove it, or add its header. To keep it, give {self.scan.function} union_by_name = true.",
            )


class NoRows(Reader):
    """Stands in for a delivery that has no rows. Its columns are `hints.earlier`."""

    def schema(self) -> object:
        return self.hints.earlier

    def columns(self) -> list[FileColumn]:
        return list(self.hints.earlier)

    def rows(self, pieces: list[Piece], *, indexed: bool = False) -> str:
        values = [f"NULL::{kind} AS {identifier(name)}" for name, kind, _ in self.hints.earlier]
        values += ["NULL::VARCHAR AS filename"] if self.adds_filename else []
        return f"(SELECT {', '.join(values)}{f', 0 AS {FILE_INDEX}' if indexed else ''} LIMIT 0)"

    def inspect(self, changed: list[Piece], known_schema: str | None) -> None:
        self.find_filename(column.name for column in self.hints.earlier)


def call(function: str, paths: Iterable[str], options: Mapping[str, str]) -> str:
    return f"{function}([{literals(map(_as_pattern, paths))}]{arguments(options)})"


def _as_pattern(path: str) -> str:
    if not path.isascii() and re.search("[\ud800-\udfff]", path):
        raise OndatraError(f"The name {path!a} is not UTF-8, so DuckDB cannot open it.", "Rename the file.")
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def struct(fields: Iterable[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{identifier(name)}: {literal(value)}" for name, value in fields) + "}"


def index_of(pieces: list[Piece], skipped: int = 0) -> str:
    """Return SQL for the index of a row's file, in a call that reads `skipped` others and then `pieces`."""
    indexes = [piece.file.index for piece in pieces]
    if indexes == list(range(indexes[0], indexes[0] + len(indexes))):
        return f"(file_index::INTEGER + {indexes[0] - skipped})"
    return f"{indexes}[file_index::INTEGER + {1 - skipped}]"
