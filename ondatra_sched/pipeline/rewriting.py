"""Puts other relations in the place of a query's file reads, leaving the rest as the user wrote it."""

from collections.abc import Callable, Iterable, Sequence
from secrets import token_hex

from ondatra_sched.pipeline.facts import Facts, FileRead
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.quoting import identifier
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.syntax import Tree, nodes

# A table name that no user's text holds, to be replaced in SQL that DuckDB has printed.
SLOT = f"_ondatra_{token_hex(6)}_"


def with_relations(text: str, facts: Facts, relations: Sequence[str | None]) -> str:
    """One relation, or None, for each of `facts.reads`. Lines keep their numbers, for error messages."""
    data = text.encode()[: facts.end]
    replaced = {
        read.span: (read, sql) for read, sql in zip(facts.reads, relations, strict=True) if read.span and sql
    }
    for (start, end), (read, sql) in sorted(replaced.items(), reverse=True):
        alias = "" if read.has_alias else f" AS {identifier(read.alias)}"
        data = data[:start] + f" {sql}{alias} ".encode() + b"\n" * data.count(b"\n", start, end) + data[end:]
    return data.decode()


def without_filename(session: Session, sql: str, reads: Iterable[FileRead]) -> str:
    """Keeps `filename` out of `*`, as it is when DuckDB's reader offers it."""
    aliases = [read.alias for read in reads]
    if not aliases:
        return sql
    tree = syntax.parse(session, sql).tree
    for alias in aliases:
        _exclude(tree, alias, "filename")
    return syntax.to_sql(session, tree)


def row_wise_query(
    session: Session, text: str, facts: Facts, adds_filename: Callable[[], bool]
) -> Callable[[str, str | None], str]:
    """Makes the query over any relation, with one more of that relation's columns if asked."""
    tree = syntax.parse(session, with_relations(text, facts, [SLOT])).tree
    alias = facts.reads[0].alias

    def query(relation: str, carry: str | None) -> str:
        variant = syntax.copy(tree)
        for hidden in filter(None, (carry, "filename" if adds_filename() else None)):
            _exclude(variant, alias, hidden)
        if carry:
            variant["select_list"].append(syntax.column_ref(alias, carry))
        return syntax.to_sql(session, variant).replace(SLOT, relation)

    return query


def _exclude(tree: Tree, alias: str, column: str) -> None:
    for block in nodes(tree):
        if block.get("type") != "SELECT_NODE":
            continue
        if not any(
            ref.get("alias") == alias and "class" not in ref
            for ref in nodes(block["from_table"], subqueries=False)
        ):
            continue
        for item in block["select_list"]:
            is_ours = item["class"] == "STAR" and item["relation_name"].lower() in ("", alias.lower())
            if is_ours and column not in map(str.lower, item["exclude_list"]):
                item.setdefault("qualified_exclude_list", []).append({"table": alias, "column": column})
