"""Recognises the time cut to an hour, a day or more, and works out when such a value next changes."""

import re
from collections.abc import Callable

from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, nodes
from ondatra_sched.warehouse.session import Session

# DuckDB binds these keywords to columns of the same name, so one expression can be tried at any moment.
_KEYWORDS = {"current_timestamp": "TIMESTAMPTZ", "localtimestamp": "TIMESTAMP", "current_date": "DATE"}
_CALLS = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), "current_timestamp"),
    **dict.fromkeys(("current_date", "today"), "current_date"),
    "current_localtimestamp": "localtimestamp",
}
_TIMESTAMPS = {"timestamp", "datetime", "timestamptz", "timestamp with time zone"}
_DAYS_OR_MORE = {"day", "month", "quarter", "year"}
_PARTS = {*_DAYS_OR_MORE, "hour", "week", "dow", "doy", "isodow", "isoyear", "yearweek", "decade", "weekday"}
_PARTS |= {"dayofmonth", "dayofweek", "dayofyear", "weekofyear", "dayname", "monthname", "last_day"}
_COARSE_FORMAT = re.compile(r"([^%]|%-?[YymdHjaAbBuwUWVG%])*")
_CONSTANT_CALL = re.compile(r"to_[a-z]+s|trunc|[-+*]")
_HOUR = 3600
_HOURS_AHEAD = 32 * 24


def coarse_time(node: Tree, is_macro: Callable[[str], bool]) -> Tree | None:
    """Return an expression that changes whenever this one's use of the clock does, if that is seldom.

    For `date_diff('day', x, now())` that is `date_trunc('day', now())`. Otherwise it is the node itself.
    """
    name, values = _call(node)
    found = None
    if name in ("date_diff", "datediff") and len(values) == 3 and _text(values[0]) in _DAYS_OR_MORE:
        cut = trees.renamed_call(node, "date_trunc") | {"arguments": node["arguments"][::2]}
        # With a timestamp on the other side, a date would be cut in the same zone, but a time may not be.
        found = _moment(cut) if _call(values[2])[0] in _CALLS or _keyword(values[2]) else None
    elif _cuts(node):
        found = _moment(node)
    if found and any(is_macro(_call(part)[0]) for part in nodes(node) if part.get("class") == "FUNCTION"):
        return None
    return found


def other_operand(node: Tree) -> Tree | None:
    """Return the part of a recognised expression that has nothing to do with the clock."""
    name, values = _call(node)
    return values[1] if name in ("date_diff", "datediff") else None


def read_clock(session: Session, expression: str) -> tuple[str, float]:
    """Return the present value of an expression from `coarse_time`, and until when it will hold."""
    columns = ", ".join(f'to_timestamp(second)::{kind} AS "{name}"' for name, kind in _KEYWORDS.items())

    def values(start: int, step: int, steps: int) -> str:
        seconds = f"range({start}, {start + step * steps + 1}, {step}) AS _seconds(second)"
        moments = f"(SELECT second, {columns} FROM {seconds})"
        return f"(SELECT second, ({expression})::VARCHAR AS value FROM {moments})"

    def holds(start: int, step: int, steps: int) -> tuple[str, int]:
        value, changed = session.rows(
            f"WITH tried AS MATERIALIZED {values(start, step, steps)}, "
            f"present AS (SELECT value AS held FROM tried WHERE second = {start}) "
            "SELECT any_value(held), min(second) FILTER (value IS DISTINCT FROM held) FROM tried, present"
        )[0]
        return str(value), changed or start + step * steps

    until = int(session.value("SELECT floor(epoch(now()))"))
    value, until = holds(until, _HOUR, _HOURS_AHEAD)
    for step in (60, 1):
        until = holds(until - 60 * step, step, 60)[1]
    return value, until


def _cuts(node: Tree) -> bool:
    name, values = _call(node)
    if name in ("date_trunc", "datetrunc", "date_part", "datepart") and len(values) == 2:
        return _text(values[0]).removesuffix("s") in _PARTS
    if name == "strftime" and len(values) == 2:
        pattern = values[1].get("literal", {}).get("text")
        return isinstance(pattern, str) and bool(_COARSE_FORMAT.fullmatch(pattern))
    return (name in _PARTS and len(values) == 1) or _cast_to(node) == "date"


def _moment(node: Tree) -> Tree | None:
    """Return the expression over the clock's keywords, if it is the time shifted, converted or cut."""
    name, values = _call(node)
    if keyword := _keyword(node) or (not values and _CALLS.get(name)):
        return trees.column_ref(keyword)
    if _cast_to(node) in ("date", *_TIMESTAMPS):
        child = _moment(node["child"])
        return child and node | {"child": child}
    if not (name in ("+", "-", "timezone") and len(values) == 2) and not (values and _cuts(node)):
        return None
    moments = [value if _is_constant(value) else _moment(value) for value in values]
    if None in moments or sum(not _is_constant(value) for value in values) != 1:
        return None
    return node | {"arguments": [{"expression": moment} for moment in moments]}


def _call(node: Tree) -> tuple[str, list[Tree]]:
    if node.get("class") != "FUNCTION" or node.get("schema", "") not in ("", "main"):
        return "", []
    return node["function_name"].lower(), [argument["expression"] for argument in node["arguments"]]


def _keyword(node: Tree) -> str:
    name = ".".join(node.get("column_names", ())).lower()
    return name if name in _KEYWORDS else ""


def _cast_to(node: Tree) -> str:
    return str(node["type_expr"].get("type_name", "").lower()) if node.get("class") == "CAST" else ""


def _text(node: Tree) -> str:
    return str(node.get("literal", {}).get("text", "")).lower()


def _is_constant(node: Tree) -> bool:
    return all(
        part.get("class") in (None, "CONSTANT", "CAST", "TYPE") or _CONSTANT_CALL.fullmatch(_call(part)[0])
        for part in nodes(node)
    )
