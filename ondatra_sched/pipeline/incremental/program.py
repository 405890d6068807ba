"""A compiled query: plain JSON that is kept between ticks, so that a change needs no parse tree."""

import re
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.warehouse.changes import TooCostly

CHANGED = "changed"  # the slot for the changed rows of an operand
WITHIN = "within"  # the slot for a condition on the keys

_SLOT = re.compile(rf"{SLOT}(\w+?)_")
_LONGEST_QUERY = 4_000_000

Template = list[str]  # SQL and the names of slots, in turns


class Operand(TypedDict):
    """What a query reads through a slot. Without `is_joined` or `matching`, its change may alter any row."""

    query: "Query | str"  # or the key of an input
    is_joined: NotRequired[bool]  # more rows of it only ever add rows to the result
    matching: NotRequired[Template]  # the query, for only the rows that match those in CHANGED
    key: NotRequired[str]  # under a FULL JOIN, its column that the join sets equal


class Query(TypedDict):
    text: Template
    operands: dict[str, Operand]
    sources: list[str]  # the keys of all the inputs under it
    by_sign: NotRequired[Template]  # the text, with the SIGN of one operand's rows as a last column and a key
    is_union: NotRequired[bool]
    columns: NotRequired[list[list[str]]]


class Step(TypedDict):
    """One table to maintain: a stage, or the result."""

    columns: list[list[str]]  # none if they depend on its rows
    query: Query | str
    strategies: dict[str, Any]  # what each strategy that suits it has prepared
    why_whole: str  # why it is computed whole, when no strategy takes a change
    is_sorted: bool


class Program(TypedDict):
    stages: list[Step]  # innermost first
    result: Step
    order: str  # the ORDER BY for a build
    relies_on_order: bool  # of its inputs


def stage_input(number: int) -> str:
    """Return the key by which later steps read a stage."""
    return f"stage {number}"


def template_of(sql: str) -> Template:
    return _SLOT.split(sql)


def slot_name(slot: str) -> str:
    return slot.removeprefix(SLOT).removesuffix("_")


def filled(template: Template, texts: Mapping[str, str]) -> str:
    """Return the SQL with a text, in brackets, in each slot."""
    sql = "".join(f"({texts[part]})" if index % 2 else part for index, part in enumerate(template))
    if len(sql) > _LONGEST_QUERY:
        raise TooCostly("too many of its subqueries changed at once")
    return sql


def sources_of(query: Query | str) -> list[str]:
    return [query] if isinstance(query, str) else query["sources"]
