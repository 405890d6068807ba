"""Puts other relations in the place of a query's file reads, leaving the rest as the user wrote it."""

from collections.abc import Callable, Iterable
from secrets import token_hex

from ondatra_sched.pipeline.analysis.query_info import Place, QueryInfo
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql import trees
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.trees import Tree, nodes
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.session import Session

# A table name that no user's text holds, to be replaced in SQL that DuckDB has printed.
SLOT = f"_ondatra_{token_hex(6)}_"


def spliced(
    text: str, relations: Iterable[tuple[Place, str]], edits: Iterable[tuple[int, int, str]] = ()
) -> str:
    """Put each relation in its place, and make the edits. Lines keep their numbers, for error messages."""
    named = [
        (start, end, sql if has_alias else f"{sql} AS {identifier(alias)}")
        for (start, end, alias, has_alias), sql in relations
    ]
    data = text.encode()
    for start, end, sql in sorted([*named, *edits], reverse=True):
        data = data[:start] + f" {sql} ".encode() + b"\n" * data.count(b"\n", start, end) + data[end:]
    return data.decode()


def with_relations(text: str, info: QueryInfo, relation: Callable[[Scan], str]) -> str:
    """Return the query over a relation for each scan, in a form that means the same in any schema."""
    query = syntax.between(info.text or text, 0, info.end)
    return spliced(query, [(r.place, relation(r.scan)) for r in info.reads if r.place], info.edits)


def has_place(ref: Tree) -> bool:
    """Tell whether the parser gives the table a position, as it does not in `SUMMARIZE t`."""
    return bool(ref["query_location"] < 1 << 63)


def place_of(code: list[syntax.Token], ref: Tree, default_alias: str) -> Place:
    """Find a name or a call of a FROM clause among the query's tokens, without its alias."""
    found = [token for token in code if token.start >= ref["query_location"]]
    if len(found) > 2 and found[1].text == ":":
        found = found[2:]
    if ref["type"] == "BASE_TABLE":
        last = 2 * len(ref["qualified_name"]["path"]) - 2
    else:
        last = syntax.closing(found, next(index for index, token in enumerate(found) if token.text == "("))
    return Place(found[0].start, found[last].end, ref["alias"] or default_alias, bool(ref["alias"]))


def without_filename(session: Session, sql: str, aliases: list[str]) -> str:
    """Keep `filename` out of `*`, as it is when DuckDB's reader offers it."""
    if not aliases:
        return sql
    tree = syntax.parse(session, sql).tree
    for alias in aliases:
        _exclude(tree, alias, "filename")
    return syntax.to_sql(session, tree)


def row_wise_query(
    session: Session, text: str, info: QueryInfo, adds_filename: Callable[[], bool]
) -> Callable[[str, str | None], str]:
    """Make the query over any relation, with one more of that relation's columns if asked."""
    tree = syntax.parse(session, with_relations(text, info, lambda _: SLOT)).tree
    (alias,) = (read.place.alias for read in info.reads if read.place)

    def query(relation: str, carry: str | None) -> str:
        variant = trees.copy(tree)
        for hidden in filter(None, (carry, "filename" if adds_filename() else None)):
            _exclude(variant, alias, hidden)
        if carry:
            variant["select_list"].append(trees.column_ref(alias, carry))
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
