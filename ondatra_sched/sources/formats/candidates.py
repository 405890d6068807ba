"""Lists the candidate types of a column of text, in order. The first that fits every value is taken.

Each is tested twice by one pattern: in Python on a sample, and in SQL on every value that is loaded.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, cached_property, partial

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sql.quoting import literal

PADDING = " \t"
_NO_BREAK_SPACES = "\u00a0\u202f"
_GROUPERS_BESIDE_COMMA = ". " + _NO_BREAK_SPACES
DIGITS = "0123456789"
_MINUS = "\u2212"
_LEDGER_NEGATIVE = f"^[({_MINUS}]([^)]*)[)]?$|^(.*)-$"
_MOST_DIGITS = 38
_ALWAYS_EXACT_DIGITS = 15
# Programs print a double with 16 or 17 digits, as 2.2999999999999998. Above this, they may be meant.
_LARGEST_PRINTED = 1e9
_PRINTED_PLACES = (15, 16)
_WHOLE = r"(0|[1-9]\d*)"


@dataclass(frozen=True)
class Candidate:
    """One way to read text. In the SQL templates, <v> is the text, and <t> is what `parse` makes of it."""

    type: str
    pattern: str = ""
    parse: str = "TRY_CAST(<v> AS <type>)"
    quick: str = ""  # a cheaper test that most values pass, and only values that fit
    also: str = ""  # what the pattern cannot tell
    check: Callable[[str], bool] | None = None  # `also`, in Python
    doubt: str = ""  # if this is the first that fits, the column is ambiguous, and this says how
    # These two save compiling the pattern.
    opens: str = ""  # the characters that a value can begin with
    needs: str = ""  # a character of every value
    convention: str = ""  # the decimal mark or date format, where DuckDB's own cast cannot read the text
    mark: str = ""  # the decimal mark that the column shows, if this is the first that fits

    @cached_property
    def _match(self) -> Callable[[str], object]:
        return re.compile(self.pattern, re.ASCII).fullmatch

    def fits(self, value: str) -> bool:
        if self.needs not in value or (self.opens and value[:1] not in self.opens):
            return False
        return bool(self._match(value)) and (self.check is None or self.check(value))

    def parsed(self, text: str) -> str:
        return self.parse.replace("<type>", self.type).replace("<v>", text)

    def test(self, text: str, parsed: str, *, padded: bool) -> str:
        """Return SQL that is true if the text fits. With `padded`, it may have spaces around it."""
        space = f"[{PADDING}]*" if padded else ""
        tests = ["<t> IS NOT NULL", "<pattern>" if self.pattern else "", self.also]
        ways = [self.quick, "<v> IS NULL", " AND ".join(filter(None, tests))]
        template = "CASE " + " ".join(f"WHEN {way} THEN true" for way in ways if way) + " ELSE false END"
        matches = f"regexp_full_match({text}, {literal(f'{space}({self.pattern}){space}')})"
        parts = {"<v>": text, "<t>": parsed, "<pattern>": matches}
        return re.sub("<v>|<t>|<pattern>", lambda found: parts[found[0]], template)


EMPTY = Candidate("VARCHAR", parse="NULL::VARCHAR", check=lambda _: False)
TEXT = Candidate("VARCHAR", "(?s).*", parse="<v>")
BOOLEAN = Candidate("BOOLEAN", "(?i:true|false|t|f|yes|no)", "TRY_CAST(trim(<v>) AS BOOLEAN)")
UUID = Candidate("UUID", "(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})")

COMMA_DOUBT = "may have a decimal comma or a thousands separator"
POINT_DOUBT = "may have a decimal point or a thousands separator"
ORDER_DOUBT = "is a date whose order of day, month and year no other value settles"
MIXED_DOUBT = "looks like a date, but no one order of day, month and year fits the whole column"


@dataclass(frozen=True)
class Notation:
    """Says how numbers are written: the decimal mark, and the characters that may group thousands."""

    mark: str = "."
    groupers: str = ""
    is_ledger: bool = False  # a negative is in brackets, or has its minus last or as a typesetter's

    def signed(self, number: str) -> str:
        return rf"({_MINUS}?{number}|\({number}\)|{number}-)" if self.is_ledger else f"-?{number}"

    @property
    def whole(self) -> str:
        grouped = rf"[1-9]\d{{0,2}}([{self.groupers}]\d{{3}})+"
        return f"({_WHOLE}|{grouped})" if self.groupers else _WHOLE

    @property
    def plain_sql(self) -> str:
        if self == Notation():
            return "<v>"
        value = rf"regexp_replace(trim(<v>), '{_LEDGER_NEGATIVE}', '-\1\2')" if self.is_ledger else "<v>"
        return f"translate({value}, {literal(self.mark + self.groupers)}, '.')"

    def plain(self, value: str) -> str:
        value = re.sub(_LEDGER_NEGATIVE, r"-\1\2", value) if self.is_ledger else value
        for grouper in self.groupers:
            value = value.replace(grouper, "")
        return value.replace(self.mark, ".")

    def candidate(self, kind: str, pattern: str, also: str, check: Callable[[str], bool]) -> Candidate:
        parse = f"TRY_CAST({self.plain_sql} AS <type>)"
        also = also.replace("<v>", f"trim({self.plain_sql}, '{PADDING}')")
        plain_check = check if self == Notation() else lambda value: check(self.plain(value))
        shows_mark = "." in self.groupers if self.mark == "," else bool(self.groupers) or "INT" not in kind
        return Candidate(
            kind,
            pattern,
            parse,
            also=also,
            check=plain_check,
            convention="" if self == Notation() else self.mark,
            mark=self.mark if shows_mark else "",
        )

    def integers(self) -> Iterator[Candidate]:
        for kind, bits in (("BIGINT", 63), ("HUGEINT", 127)):
            candidate = self.candidate(kind, f"-?{self.whole}", "", partial(_is_within, 1 << bits))
            yield replace(candidate, quick="<t>::VARCHAR = <v>")

    def double(self) -> Candidate:
        special = r"([eE]([+-]?[0-2]?\d?\d|-30[0-7]))?|[+-]?(?i:nan|inf|infinity)"
        digits = "trim(replace(split_part(lower({}), 'e', 1), '.', ''), '-0')".format
        printed = ", ".join(digits(f"printf('%.{places}e', <t>)") for places in _PRINTED_PLACES)
        exact = (
            f"(strlen(<v>) <= {_ALWAYS_EXACT_DIGITS} OR {digits('<v>')} = {digits('<t>::VARCHAR')} "
            "OR <v> = printf('%.18e', <t>) "
            f"OR ({digits('<v>')} IN ({printed}) AND (abs(<t>) < {_LARGEST_PRINTED} OR <v> ILIKE '%e%')))"
        )
        candidate = self.candidate(
            "DOUBLE", self._fraction + ("" if self.is_ledger else special), exact, _survives_as_double
        )
        short = f"strlen(<v>) <= {_ALWAYS_EXACT_DIGITS} AND regexp_full_match(<v>, {literal(self._fraction)})"
        prints_back = "<t>::VARCHAR = <v> AND NOT contains(<v>, 'e')" if self == Notation() else "false"
        return replace(candidate, quick=f"CASE WHEN {short} THEN true ELSE {prints_back} END")

    def fractions(self) -> Iterator[Candidate]:
        yield self.double()
        for scale in range(1, _MOST_DIGITS):
            also = f"strlen(split_part(<v>, '.', 2)) <= {scale}"
            kind = f"DECIMAL({_MOST_DIGITS},{scale})"
            yield self.candidate(kind, self._fraction, also, partial(_has_room, scale))

    @property
    def _fraction(self) -> str:
        if self.is_ledger:  # 5.- is a price with no cents
            return self.signed(rf"{self.whole}([{self.mark}]\d+)?")
        return rf"-?({self.whole}([{self.mark}]\d*)?|[{self.mark}]\d+)"


def _is_within(limit: int, value: str) -> bool:
    return len(value) < 19 or -limit <= Decimal(value) < limit


def _survives_as_double(value: str) -> bool:
    """Tell whether a number prints back with the same digits, or is a double as NumPy or C prints one."""
    if len(value) <= _ALWAYS_EXACT_DIGITS:
        return True
    number, exact = float(value), Decimal(value)
    is_printed = exact in (Decimal(f"{number:.{places}e}") for places in _PRINTED_PLACES) and (
        abs(number) < _LARGEST_PRINTED or "e" in value.lower()
    )
    return exact == Decimal(repr(number)) or value == f"{number:.18e}" or is_printed


def _has_room(scale: int, value: str) -> bool:
    whole, _, fraction = value.lstrip("-").partition(".")
    return len(fraction) <= scale and len(whole) <= _MOST_DIGITS - scale


@cache
def numbers(mark: str = ".", groupers: str = "") -> tuple[Candidate, ...]:
    return (*Notation(mark, groupers).integers(), *Notation(mark, groupers).fractions())


def written_numbers(options: Options) -> tuple[Candidate, ...]:
    """Return numbers in the notation that the options name, or else in any common one."""
    if not options.among(("decimal_separator", "thousands")):
        return _in_any_notation()
    mark, grouper = options.decimal_mark, options.get("thousands", "")
    if grouper not in (*".,' _", "") or mark == grouper:
        message = f"{mark!r} and {grouper!r} cannot be the decimal_separator and the thousands separator."
        raise OndatraError(message, "Use a point and a comma, one for each.")
    groupers = options.get("thousands", "," if mark == "." else _GROUPERS_BESIDE_COMMA)
    return (*numbers(mark, groupers), *_ledger_amounts(Notation(mark, groupers)))


@cache
def _in_any_notation() -> tuple[Candidate, ...]:
    """Return numbers in any common notation. One that two notations read differently is a doubt."""
    point, comma = Notation(), Notation(",", _GROUPERS_BESIDE_COMMA)
    either = r"-?(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}[{}]\d{{3}})".format
    # Addresses and phone numbers are grouped too: only a decimal comma or a no-break space makes a number.
    only_grouped = replace(TEXT, pattern=f"-?{Notation(',', '. ').whole}")
    return (
        *point.integers(),
        replace(point.double(), pattern=either("."), quick="", doubt=POINT_DOUBT),
        *point.fractions(),
        replace(numbers(".", ",")[0], pattern=either(","), quick="", doubt=COMMA_DOUBT),
        *numbers(".", ","),
        only_grouped,
        *Notation(",", _NO_BREAK_SPACES).integers(),
        *comma.fractions(),
        *_ledger_amounts(Notation(".", ","), comma),
    )


def _ledger_amounts(*notations: Notation) -> list[Candidate]:
    """Return amounts with an accountant's negatives, where some have cents and not all are in brackets."""
    # (1) may be a footnote, and (0.12) a margin of error.
    ledgers = [replace(notation, is_ledger=True) for notation in notations]
    whole = "|".join(ledger.signed(ledger.whole) for ledger in ledgers)
    texts = [replace(TEXT, pattern=pattern) for pattern in (r"\([\d.,]+\)", whole)]
    return [replace(one, opens=f"{DIGITS}({_MINUS}") for one in (*texts, *map(Notation.double, ledgers))]
