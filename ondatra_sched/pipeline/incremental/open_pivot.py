"""A PIVOT with no IN list: its cells are maintained as a stage, and DuckDB turns those into columns.

    PIVOT t ON s USING sum(v)  ->  PIVOT (SELECT k, s, sum(v) AS c FROM t GROUP BY k, s) ON s USING max(c)

Its columns come from its rows, so the query around it cannot be bound in advance, and is computed whole.
"""

from ondatra_sched.pipeline.incremental.compiler import Compiler, Options
from ondatra_sched.pipeline.incremental.plan.aggregates import AVERAGES, COUNTS, NULL_FOR_NO_ROWS
from ondatra_sched.pipeline.incremental.plan.expressions import modifier, name_of
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf, Source, blocks
from ondatra_sched.pipeline.incremental.plan.matching import compiled
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import Program, Step, stage_input
from ondatra_sched.pipeline.incremental.rewrites.site import part_name
from ondatra_sched.sql import trees
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse.changes import Unsupported
from ondatra_sched.warehouse.fingerprint import is_plain

REASON = "PIVOT with no IN list"
# DuckDB has two ways to average, which round otherwise, and may take another for the cells.
_AGGREGATES = COUNTS | (NULL_FOR_NO_ROWS - AVERAGES)


def compile_open_pivot(scopes: Scopes, top: Block, options: Options, open_columns: int) -> Program:
    """In the tree, each of the `open_columns` after ON has been given `IN (0)`."""
    found = [(b, node) for b in blocks(top) for node in trees.nodes(b.tree) if node.get("pivots")]
    block, pivot = found[0] if len(found) == 1 else (top, {})
    if (
        block.tree.get("from_table") is not pivot
        or options.keeps_order
        or options.sees_order
        or [len(column["pivot_expressions"]) for column in pivot["pivots"]] != [1] * open_columns
        or not all(name_of(call) in _AGGREGATES and not call["filter"] for call in pivot["aggregates"])
    ):
        raise Unsupported(REASON)
    cells, clauses = _cells(scopes, block, pivot)
    stage = Leaf(stored := Source(""))
    leaf = Leaf(scopes.verbatim(f"PIVOT {stage.slot} {clauses}", stage), pivot["alias"])
    leaf.ref["column_name_alias"] = pivot["column_name_alias"]
    around = Block(block.tree | {"from_table": leaf.ref}, [*block.leaves, leaf], block.roles)
    block.tree, block.leaves = around.tree, around.leaves
    if set(blocks(cells)) & set(blocks(top)):  # the compiler would narrow it to what the cells need
        raise Unsupported(REASON)
    program = Compiler(scopes, cells, options).program()
    stored.key = stage_input(len(program["stages"]))
    is_sorted = bool(modifier(top.tree, "ORDER"))
    result = Step(
        columns=[], query=compiled(scopes, top), strategies={}, why_whole=REASON, is_sorted=is_sorted
    )
    return program | {"stages": [*program["stages"], program["result"]], "result": result}


def _cells(scopes: Scopes, block: Block, pivot: Tree) -> tuple[Block, str]:
    """Return the block with a row for each cell, and the clauses that pivot it."""
    on, calls = [column["pivot_expressions"][0] for column in pivot["pivots"]], pivot["aggregates"]
    whole = Block(trees.select([trees.star()], pivot | {"column_name_alias": []}), block.leaves, block.roles)
    names = [column.name for column in scopes.columns(whole)]
    keys = [trees.column_ref(name) for name in names[: -len(calls)]]
    parts = [one | {"alias": part_name(number)} for number, one in enumerate([*on, *calls])]
    tree = trees.select([*keys, *parts], pivot["source"]) | {"aggregate_handling": "FORCE_AGGREGATES"}
    cells = Block(tree, block.leaves, block.roles)
    # Other values may be equal and yet give two names, as 0.0 and -0.0 do.
    kinds = [column.type for column in scopes.columns(cells)[len(keys) : -len(calls)]]
    if not all(is_plain(kind) or kind == "VARCHAR" for kind in kinds):
        raise Unsupported(REASON)
    using = []
    for number, (call, name) in enumerate(zip(calls, names[-len(calls) :], strict=True), len(on)):
        value, suffix = f"max({part_name(number)})", name[2 * len(on) :]  # the name is 0_0_suffix
        value = f"coalesce({value}, 0)" if name_of(call) in COUNTS else value
        using.append(f"{value} AS {identifier(suffix)}" if suffix else value)
    return cells, f"ON {', '.join(map(part_name, range(len(on))))} USING {', '.join(using)}"
