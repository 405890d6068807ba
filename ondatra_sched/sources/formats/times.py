"""Lists the candidate types for dates and times."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations

from ondatra_sched.sources.formats.candidates import DIGITS, MIXED_DOUBT, ORDER_DOUBT, TEXT, Candidate
from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sql.quoting import literals

_MONTH, _DAY = "(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
_PARTS = {"d": _DAY, "m": _MONTH, "Y": r"[1-9]\d{3}", "y": r"\d\d", "b": "[A-Za-z]{3,9}"}
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_FINE_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d{1,9})?)?"
_LOCAL_CLOCK = r"( \d\d?:\d\d(:\d\d)?( [AP]M)?)?"
_ENDINGS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_WITH_NAMES = ("%d %b %Y", "%b %d, %Y", "%d-%b-%Y", "%d-%b-%y")
_OPTIONS = {"DATE": "dateformat", "TIMESTAMP": "timestampformat"}


def own_times(options: Options) -> Iterator[Candidate]:
    """Yield the candidates that `dateformat` and `timestampformat` ask for."""
    for kind, name in _OPTIONS.items():
        if name in options and (spelled := str(options.get(name))).lower() != "iso":
            yield _by_format("TIMESTAMPTZ" if "%z" in spelled.lower() else kind, spelled)


def other_times(options: Options, *, dashes_only: bool = False) -> list[Candidate]:
    kinds = (kind for kind, name in _OPTIONS.items() if name not in options)
    return [*_iso_times(dashes_only), *(one for kind in kinds for one in _local_times(kind, dashes_only))]


def _by_format(kind: str, *formats: str) -> Candidate:
    parse = f"CAST(try_strptime(trim(<v>), [{literals(formats)}]) AS <type>)"
    return Candidate(kind, parse=parse, convention=formats[0])


@cache
def _iso_times(dashes_only: bool) -> tuple[Candidate, ...]:
    zone = r"(Z| ?UTC|[+-]\d\d(:?\d\d)?)"
    day, moment = "<v> LIKE '____-__-__", " AND <t> IS NOT NULL"
    month = f"-{_MONTH}-" if dashes_only else f"(-{_MONTH}-|/{_MONTH}/)"
    start = rf"-?infinity|\d{{4}}{month}{_DAY}"  # as PostgreSQL writes an open end
    return (
        Candidate("DATE", start, quick=f"{day}'{moment}"),
        Candidate("TIMESTAMP", f"{start}([ T]{_CLOCK})?", quick=f"{day}___:__:__'{moment}"),
        Candidate("TIMESTAMP_NS", f"{start}([ T]{_FINE_CLOCK})?"),
        Candidate("TIMESTAMP", f"{start}([ T]{_FINE_CLOCK})?"),  # for years that nanoseconds cannot reach
        Candidate("TIMESTAMPTZ", f"{start}([ T]{_FINE_CLOCK}{zone}?)?"),
        Candidate("TIME", _CLOCK, opens=DIGITS, needs=":"),
    )


@cache
def _local_times(kind: str, dashes_only: bool) -> tuple[Candidate, ...]:
    """Return dates such as 31/01/2024, with a time of day if `kind` is TIMESTAMP."""
    found = []
    for mark in "-" if dashes_only else "/-.":
        for orders in (("dmY", "mdY"), ("dmy", "mdy", "ymd"), ("Ymd",)):
            family = [_spelled(kind, mark.join(f"%{part}" for part in order), mark) for order in orders]
            any_order = replace(
                TEXT, pattern="|".join(one.pattern for one in family), opens=DIGITS, needs=mark
            )
            if mark != "/" and "ymd" in orders:
                # 20-11-45 is as likely a code, and 1.2.10 is a version.
                pattern = any_order.pattern.replace("0?", "0")
                found.append(replace(any_order, pattern=pattern, doubt=ORDER_DOUBT))
                continue
            if mark != ".":  # where points are used, the day comes first
                found += [_both(one, other) for one, other in combinations(family, 2)]
            found += [*family, replace(any_order, doubt=MIXED_DOUBT)] if len(family) > 1 else family
    return (*found, *(_spelled(kind, one, one[2]) for one in (() if dashes_only else _WITH_NAMES)))


def _spelled(kind: str, spelling: str, mark: str) -> Candidate:
    clock, endings = (_LOCAL_CLOCK, _ENDINGS) if kind == "TIMESTAMP" else ("", ("",))
    days = dict.fromkeys((spelling, spelling.replace("%b", "%B")))
    pattern = "".join(_PARTS[part[0]] + part[1:].replace(".", "[.]") for part in spelling.split("%")[1:])
    candidate = _by_format(kind, *(day + ending for day in days for ending in endings))
    return replace(candidate, pattern=pattern + clock, opens="" if spelling[1] == "b" else DIGITS, needs=mark)


def _both(one: Candidate, other: Candidate) -> Candidate:
    return replace(one, also=f"{other.parsed('<v>')} IS NOT NULL", check=other.fits, doubt=ORDER_DOUBT)
