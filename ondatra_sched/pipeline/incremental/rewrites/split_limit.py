"""ORDER BY and LIMIT move to a SELECT of their own, so that the groups under them can be maintained."""

from ondatra_sched.pipeline.incremental.plan.expressions import modifier, of_class, without
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block
from ondatra_sched.pipeline.incremental.rewrites.site import Site, part, part_name


def rewrite(site: Site) -> Block | None:
    block, limit = site.block, modifier(site.block.tree, "LIMIT")
    if not (limit or modifier(block.tree, "ORDER")) or not (
        block.is_grouped or block.is_distinct or block.windows
    ):
        return None
    if modifier(block.tree, "DISTINCT").get("distinct_on_targets") or of_class(limit, "SUBQUERY"):
        return None
    scope = site.scopes.of(block)
    parts, orders = list(scope.outputs), scope.orders()
    for order in orders:
        parts += [] if order["expression"] in parts else [order["expression"]]
    hidden = [key | {"alias": f"{part_name(n)}_sort"} for n, key in enumerate(parts[len(scope.outputs) :])]
    if hidden and (block.is_distinct or block.tree["aggregate_handling"] == "FORCE_AGGREGATES"):
        return None  # a further column could make further rows
    inner = block.variant(
        select_list=block.tree["select_list"] + hidden,
        modifiers=without(block.tree, "ORDER", "LIMIT")["modifiers"],
    )
    orders = [order | {"expression": part(parts.index(order["expression"]))} for order in orders]
    modifiers = [orders and {"type": "ORDER_MODIFIER", "orders": orders}, limit]
    return site.around(inner, site.first_parts(), modifiers=[one for one in modifiers if one])
