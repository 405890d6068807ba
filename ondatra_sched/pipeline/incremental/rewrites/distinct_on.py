"""`DISTINCT ON (k) ... ORDER BY o` becomes `QUALIFY row_number() OVER (PARTITION BY k ORDER BY o) = 1`."""

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.incremental.plan.expressions import calls_of, modifier, of_class
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block
from ondatra_sched.pipeline.incremental.rewrites.site import Site


def rewrite(site: Site) -> Block | None:
    scopes, block, tree = site.scopes, site.block, site.block.tree
    targets = modifier(tree, "DISTINCT").get("distinct_on_targets")
    if not targets or tree["qualify"] or calls_of(tree, EXPANDING, block.roles):
        return None
    scope = scopes.of(block)
    terms = {"partitions": [*map(scope.sort_key, targets)], "orders": scope.orders()}
    if not terms["orders"] or of_class(terms, "WINDOW", "SUBQUERY"):
        return None
    test = scopes.parsed("SELECT row_number() OVER () = 1").tree["select_list"][0]
    still_sorts = modifier(tree, "LIMIT") or (site.keeps_order and not site.is_nested)
    kept = [one for one in tree["modifiers"] if one["type"] != "DISTINCT_MODIFIER" and still_sorts]
    return block.variant(qualify=test | {"left": test["left"] | terms}, modifiers=kept)
