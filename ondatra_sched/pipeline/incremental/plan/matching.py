"""Works out how a block's rows depend on each of its leaves, and compiles it with that knowledge."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.pipeline.incremental.plan.driving_table import driving_table
from ondatra_sched.pipeline.incremental.plan.expressions import (
    calls_of,
    conjunction,
    conjuncts,
    first_names,
    holds_slot,
    is_per_row,
    of_class,
)
from ondatra_sched.pipeline.incremental.plan.keys import over_input
from ondatra_sched.pipeline.incremental.plan.logical_plan import (
    Block,
    Leaf,
    Node,
    Source,
    keyed_blocks,
    sees_whole_rows,
    sources,
)
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import CHANGED, Operand, Query, slot_name
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, nodes
from ondatra_sched.warehouse.changes import SIGN, Unsupported

_CHANGED_SLOT = f"{SLOT}{CHANGED}_"
# Each matched leaf has a text of the whole block, so their number is bounded.
_MOST_MATCHED = 32


def compiled(scopes: Scopes, node: Node) -> Query | str:
    """Compile a node only to be run as it is."""
    if isinstance(node, Source):
        return node.key
    operands = {slot_name(leaf.slot): Operand(query=compiled(scopes, leaf.node)) for leaf in node.leaves}
    return Query(text=scopes.template(node.tree), operands=operands, sources=sorted(sources(node)))


def compiled_for_delta(scopes: Scopes, block: Block, unseen: Iterable[Leaf] = ()) -> Query:
    """Compile a block with what the delta rules need. A change of an `unseen` leaf may alter any row."""
    operands, leaves, matched = {}, list(dict.fromkeys([*block.leaves, *unseen])), 0
    slots = [node["table_name"] for node in nodes(block.tree) if "table_name" in node]
    for leaf in leaves:
        is_followed = slots.count(leaf.slot) == 1 and not keyed_blocks(leaf.node)
        operand = Operand(query=(_operand if is_followed else compiled)(scopes, leaf.node))
        if is_followed and (not block.is_select or is_joined(block.tree["from_table"], leaf.slot)):
            operand["is_joined"] = True
        elif is_followed and (matched := matched + 1) <= _MOST_MATCHED:
            _add_match(scopes, block, leaf, operand)
        operands[slot_name(leaf.slot)] = operand
    read = sorted({key for leaf in leaves for key in sources(leaf.node)})
    query = Query(text=scopes.template(block.tree), operands=operands, sources=read)
    if not block.is_select:
        query["is_union"] = True
    elif not (block.windows or _sees_unnamed_columns(block)):
        query["by_sign"] = scopes.template(_by_sign(block))
    return query


def _sees_unnamed_columns(block: Block) -> bool:
    tree = block.tree
    return any(sees_whole_rows(node, block.leaves) for node in nodes(tree)) or bool(of_class(tree, "STAR"))


def _by_sign(block: Block) -> Tree:
    tree, sign = block.tree, trees.column_ref(SIGN)
    if block.is_grouped and tree["aggregate_handling"] == "STANDARD_HANDLING":
        sets = [[*one, len(tree["group_expressions"])] for one in tree["group_sets"] or [[]]]
        tree = tree | {"group_expressions": [*tree["group_expressions"], sign], "group_sets": sets}
    return tree | {"select_list": [*tree["select_list"], sign]}


def compiled_keys(scopes: Scopes, block: Block, items: list[Tree]) -> Query:
    """Compile a query whose delta has `items` for each row of the block's input that a change affects."""
    if block.is_repeatable or not (driving := driving_table(scopes, block)):
        return compiled_for_delta(scopes, over_input(scopes, block, items), block.leaves)
    query = compiled_for_delta(
        scopes, Block(trees.select(items, driving.ref), block.leaves, block.roles), block.leaves
    )
    if driving.asof:
        leaf, semi = driving.asof
        matching = scopes.template(trees.select(items, _on_changed_rows(semi, leaf)))
        query["operands"][slot_name(leaf.slot)] = Operand(
            query=_operand(scopes, leaf.node), matching=matching
        )
    return query


def _operand(scopes: Scopes, node: Node) -> Query | str:
    if isinstance(node, Source):
        return node.key
    return compiled_for_delta(scopes, node) | {"columns": [[*column] for column in scopes.columns(node)]}


def _spine(ref: Tree) -> Iterator[Tree]:
    """Yield the parts of a FROM clause in which each further row only adds rows to the whole."""
    yield ref
    if ref["type"] == "PIVOT":  # an UNPIVOT, since a block with a PIVOT is global
        yield from _spine(ref["source"])
    elif ref["type"] == "JOIN":
        if ref["join_type"] in ("INNER", "LEFT", "SEMI", "ANTI"):
            yield from _spine(ref["left"])
        if ref["join_type"] in ("INNER", "RIGHT"):
            yield from _spine(ref["right"])


def is_joined(source: Tree, slot: str) -> bool:
    return any(ref.get("table_name") == slot for ref in _spine(source))


def _add_match(scopes: Scopes, block: Block, leaf: Leaf, operand: Operand) -> None:
    """Narrow the block to the rows that match a changed row of the leaf, by the query's own condition."""
    tree = trees.copy(block.tree)
    for join in _spine(tree["from_table"]):
        for own, other in (("right", "left"), ("left", "right")):
            if join.get("ref_type") == "REGULAR" and join[own].get("table_name") == leaf.slot:
                if join["join_type"] == "FULL":
                    if not (key := _equality_column(scopes, block, join, leaf)):
                        return
                    operand["key"] = key
                changed = _on_changed_rows(leaf.ref, leaf)
                join[other] = join | {"join_type": "SEMI", "left": join[other], "right": changed}
                operand["matching"] = scopes.template(tree)
                return
    conditions = conjuncts(tree["where_clause"])
    if found := _matching_condition(block, leaf, conditions, [] if block.is_keyed else tree["select_list"]):
        operand["matching"] = scopes.template(tree | {"where_clause": conjunction([found, *conditions])})


def _equality_column(scopes: Scopes, block: Block, join: Tree, leaf: Leaf) -> str:
    """Return a column of the leaf that the join sets equal to one of the same type on its other side."""
    with suppress(Unsupported):
        scope, own = scopes.of(block), [column.name.lower() for column in scopes.leaf_columns(leaf)]
        names = [
            name
            for name in map(str.lower, join["using_columns"])
            if len({kind for place, kind in scope.types.items() if place[1] == name}) == 1
        ]
        for part in conjuncts(join["condition"]):
            sides = [part["left"], part["right"]] if part["type"] == "COMPARE_EQUAL" else []
            if sides and (kind := scope.type_of(sides[0])) and kind == scope.type_of(sides[1]):
                places = [scope.resolved(side)["column_names"] for side in sides]
                names += [
                    name for table, name in places if table == leaf.alias and places[0][0] != places[1][0]
                ]
        if names:
            return scopes.columns(leaf.node)[own.index(names[0])].name
    return ""


def _matching_condition(block: Block, leaf: Leaf, where: list[Tree], items: list[Tree]) -> Tree | None:
    """Return a condition on the outer row that holds if the changed rows can alter its subquery's value."""
    tests = of_class([where, items], "SUBQUERY")
    test = next((one for one in tests if holds_slot(one["subquery"], leaf.slot)), None)
    if not test or (inner := test["subquery"]["node"])["type"] != "SELECT_NODE":
        return None
    source, conditions = inner["from_table"], conjuncts(inner["where_clause"])
    if first_names(conditions) & {item["alias"].lower() for item in inner["select_list"]}:
        return None
    if not is_joined(source, leaf.slot):
        if not (nested := _matching_condition(block, leaf, conditions, [])):
            return None
        conditions = [nested, *(part for part in conditions if not holds_slot(part, leaf.slot))]
    elif test["subquery_type"] == "ANY" and not Block(inner, (), block.roles).is_keyed:
        if not is_per_row(test["child"], block.roles) or calls_of(test["child"], EXPANDING, block.roles):
            return None
        found = _on_changed_rows(test, leaf) | {"alias": ""}
        is_required = any(test is part for part in where)
        # Elsewhere a NULL counts too: it turns a NOT IN from true to unknown.
        return found if is_required else trees.operator("OPERATOR_COALESCE", found, trees.TRUE)
    elif not conditions:
        return None  # every outer row would match
    else:
        source = _on_changed_rows(source, leaf)
    matches = trees.select([trees.TRUE], source) | {"where_clause": conjunction(conditions)}
    return test | {"subquery_type": "EXISTS", "child": None, "alias": "", "subquery": {"node": matches}}


def _on_changed_rows(tree: Tree, leaf: Leaf) -> Tree:
    changed = leaf.ref | trees.table_ref(_CHANGED_SLOT, leaf.ref["alias"])
    return dict(trees.transform(tree, lambda node: changed if node.get("table_name") == leaf.slot else None))
