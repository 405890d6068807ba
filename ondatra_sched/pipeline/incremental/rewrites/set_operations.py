"""UNION, INTERSECT and EXCEPT become a GROUP BY over a UNION ALL, which counts each row on each side."""

from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf
from ondatra_sched.pipeline.incremental.rewrites.site import Site, part_name

# How often a row is in the result, from how often it is on the left (l) and on the right (r).
_COPIES = {
    ("INTERSECT", False): "least(l, r, 1)",
    ("INTERSECT", True): "least(l, r)",
    ("EXCEPT", False): "(l > 0 AND r = 0)::INTEGER",
    ("EXCEPT", True): "l - r",
}


def rewrite(site: Site) -> Block | None:
    scopes, block = site.scopes, site.block
    if block.is_select or not block.why_global:
        return None
    if block.tree["setop_type"].startswith("UNION"):
        return scopes.parsed("SELECT DISTINCT * FROM {0}", Leaf(block.variant(setop_all=True)))
    if len(block.leaves) != 2:
        return None
    names = [part_name(number) for number in range(len(scopes.columns(block)))]
    listed, copies = ", ".join(names), _COPIES[block.tree["setop_type"], bool(block.tree["setop_all"])]
    sides = [
        Leaf(scopes.parsed(f"SELECT *, {sign} FROM {{0}}", Leaf(leaf.node)))
        for leaf, sign in zip(block.leaves, ("true", "false"), strict=True)
    ]
    both = Leaf(scopes.parsed("FROM {0} UNION ALL FROM {1}", *sides), names=[*names, "is_left"])
    counts = "count(*) FILTER (is_left) AS l, count(*) FILTER (NOT is_left) AS r, count(*) AS n"
    counted = scopes.parsed(f"SELECT {listed}, {counts} FROM {{0}} GROUP BY {listed}", both, is_stage=True)
    repeats = f", unnest(range({copies}))" if block.tree["setop_all"] else f" WHERE {copies} = 1"
    return site.around(
        scopes.parsed(f"SELECT {listed} FROM {{0}}{repeats}", Leaf(counted)), site.first_parts()
    )
