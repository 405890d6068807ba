"""SQL for the rows of some files. This base leaves every choice to DuckDB, and so reads only in full."""

import re
from collections.abc import Iterable, Mapping

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.options import HIVE, Options, arguments
from ondatra_sched.sources.files.pieces import Copies, Piece
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.quoting import identifier, literal, literals
from ondatra_sched.warehouse.session import Column, QueryError, Session

FILE_INDEX = "_ondatra_file"


class Reader:
    def __init__(
        self, session: Session, scan: Scan, options: Options, files: list[File], copies: Copies
    ) -> None:
        self.session = session
        self.scan = scan
        self.options = options
        self.files = files
        self.whole = [Piece(file) for file in files]
        self.copies = copies
        self.partitions: list[Column] = []
        self.adds_filename = False
        self.notes: dict[str, str] = {}  # for the user, by column

    def study(self, changed: list[Piece], known_schema: str | None) -> None:
        """Chooses columns and types, looking as far as it can only at what changed."""

    def schema(self) -> object:
        """While it is equal, rows read before stay right. None if rows cannot be read file by file."""
        return None

    def rows(self, pieces: list[Piece], *, indexed: bool = False) -> str:
        """A relation; if `indexed`, with each row's file in the last column, FILE_INDEX."""
        careful = {"sample_size": "-1", "union_by_name": "true"} if "columns" not in self.options else {}
        return call(self.scan.function, (piece.file.path for piece in pieces), careful | self.options.sql)

    def reconsider(self, error: QueryError, pieces: list[Piece]) -> bool:
        """Whether reading these pieces again would go differently. Raises if they are at fault."""
        return False

    @property
    def depends_on_paths(self) -> bool:
        return bool(self.partitions) or self.adds_filename or "filename" in self.options

    def find_partitions(self) -> None:
        """DuckDB makes columns of `key=value` folders from all the paths, so a part needs them pinned."""
        paths = [file.path for file in self.files]
        if self.options.among(HIVE) or any("=" in path for path in paths):
            unread = {"auto_detect": "false", "columns": f"{{{FILE_INDEX}: 'VARCHAR'}}"}
            found = self.session.columns(f"FROM {call('read_csv', paths, unread | self.options.among(HIVE))}")
            self.partitions = found[1:]

    def partition_options(self) -> dict[str, str]:
        if not self.partitions:
            return {"hive_partitioning": "false"}
        return {"hive_partitioning": "true", "hive_types": struct(self.partitions)}

    def lacks_filename(self, names: Iterable[str]) -> bool:
        taken = {name.lower() for name in (*names, *(column.name for column in self.partitions))}
        return self.scan.wants_filename and "filename" not in taken and not self.filename_column()

    def filename_column(self) -> str | None:
        """The column that the `filename` option asks for."""
        asked = self.options.get("filename")
        return asked if isinstance(asked, str) else "filename" if asked else None


def call(function: str, paths: Iterable[str], options: Mapping[str, str]) -> str:
    return f"{function}([{literals(map(_as_pattern, paths))}]{arguments(options)})"


def _as_pattern(path: str) -> str:
    if not path.isascii() and re.search("[\ud800-\udfff]", path):
        raise OndatraError(f"The name {path!a} is not UTF-8, so DuckDB cannot open it.", "Rename the file.")
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def struct(fields: Iterable[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{identifier(name)}: {literal(value)}" for name, value in fields) + "}"


def index_of(pieces: list[Piece], skipped: int = 0) -> str:
    """SQL for a row's place among all the files, in a call that reads `skipped` others and then `pieces`."""
    indexes = [piece.file.index for piece in pieces]
    if indexes == list(range(indexes[0], indexes[0] + len(indexes))):
        return f"(file_index::INTEGER + {indexes[0] - skipped})"
    return f"{indexes}[file_index::INTEGER + {1 - skipped}]"
