r"""Keeps fetched rows in a file that DuckDB reads quickly, in the text format of PostgreSQL's COPY.

A row is a line, with tabs between its values. NULL is \N, and a backslash escapes what would break a line.
"""

from collections.abc import Iterable
from hashlib import sha256

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.databases.database import Rows
from ondatra_sched.sql.quoting import literal

NULL = r"\N"
ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r", "\0": r"\0"}  # the backslash must go first
LONGEST_ROW = 256 * 1024 * 1024

_USUAL_ROW = 2_000_000
_LETTERS = {"t": 9, "n": 10, "r": 13, "0": 0, "b": 8, "f": 12, "v": 11}


def write_spool(file: str, width: int, pieces: Iterable[bytes | bytearray], *, is_whole: bool) -> Rows:
    """Writes lines that hold a block and `width` values. Each piece is a line, or about 1 MB of them.

    Only a table with no blocks needs the checksum.
    """
    longest, checksum = _USUAL_ROW, sha256()
    with open(file, "wb", 1 << 16) as spool:
        for piece in pieces:
            if len(piece) > longest:
                longest = len(piece)
                if longest > LONGEST_ROW:
                    raise OndatraError(
                        f"a row is over {LONGEST_ROW >> 20} MB.", "Leave its largest column out."
                    )
            if is_whole:
                checksum.update(piece)
            spool.write(piece)
    columns = "".join(f", c{number}: 'VARCHAR'" for number in range(1, width + 1))
    return Rows(
        f"read_csv({literal(file)}, columns = {{c0: 'SMALLINT'{columns}}}, auto_detect = false, "
        f"header = false, delim = '\t', quote = '', escape = '', nullstr = '{NULL}', new_line = '\\n', "
        f"hive_partitioning = false, max_line_size = {longest + 16})",
        checksum.hexdigest(),
    )


def _unescaping() -> str:
    piece = "_piece"
    for letter, code in _LETTERS.items():
        piece = rf"replace({piece}, '\{letter}', chr({code}))"
    pieces = rf"list_transform(string_split({{}}, '\\'), lambda _piece: {piece})"
    return rf"CASE WHEN contains({{}}, '\') THEN list_aggregate({pieces}, 'string_agg', '\') ELSE {{}} END"


UNESCAPED = _unescaping()  # DuckDB's SQL for the text that {} stands for
