"""Finds the columns that two conventions would read differently, and asks the user which is meant."""

import re
from collections.abc import Mapping

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.formats.candidates import COMMA_DOUBT, POINT_DOUBT, Candidate
from ondatra_sched.sources.formats.text_file import TextFile
from ondatra_sched.sql.quoting import literal


def in_doubt(columns: Mapping[str, Candidate], *, expects_comma: bool) -> list[str]:
    """Return the ambiguous columns. A plain decimal point in one column resolves 1,200 and 1.200 in all."""
    marks = {one.mark for one in columns.values() if one.mark and not one.doubt}
    harmless = {""}
    if marks == {"."}:
        harmless |= {POINT_DOUBT, COMMA_DOUBT}
    elif not marks and not expects_comma:
        harmless |= {POINT_DOUBT}
    return [key for key, one in columns.items() if one.doubt not in harmless]


def ambiguity(file: TextFile, column: str, value: str, candidate: Candidate, function: str) -> OndatraError:
    if candidate.doubt in (COMMA_DOUBT, POINT_DOUBT):
        fix = "decimal_separator = ',' (1,500 is one and a half) or decimal_separator = '.' (it is 1500)"
    else:
        day, _, clock = value.strip().partition(" ")
        mark, year = re.sub(r"\d", "", day)[0], "%Y" if day[-4:].isdigit() else "%y"
        rest = ":%M:%S" if clock.count(":") > 1 else ":%M"
        ending = "" if not clock else f" %I{rest} %p" if clock.endswith("M") else f" %H{rest}"
        option = "timestampformat" if clock else "dateformat"
        fix = f"{option} = '{mark.join(('%d', '%m', year))}{ending}', in the order that the file has"
    hint = f"Say which, in {function}: {fix}."
    if function != "read_json":
        hint += f" To keep it as text: types = {{{literal(column)}: 'VARCHAR'}}."
    where = file.place(file.line_with(value.strip()))
    return OndatraError(f"{where}: {value!r} in column {column} {candidate.doubt}.", hint)
