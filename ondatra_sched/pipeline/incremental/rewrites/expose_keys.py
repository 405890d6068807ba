"""A block that selects none of its keys is stored with them, so that its stale rows can be found."""

from ondatra_sched.pipeline.incremental.plan.expressions import modifier
from ondatra_sched.pipeline.incremental.plan.keys import group_keys, keyed_chain, partition_keys
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block
from ondatra_sched.pipeline.incremental.rewrites.site import Site


def rewrite(site: Site) -> Block | None:
    scopes, block = site.scopes, site.block
    if block.why_global or not (block.is_grouped or block.windows) or keyed_chain(scopes, block):
        return None
    keys = partition_keys(scopes, block) if block.windows else group_keys(scopes, block)
    hidden = [key | {"alias": f"_ondatra_key{number}"} for number, key in enumerate(keys)]
    inner = block.variant(select_list=block.tree["select_list"] + hidden, modifiers=[], is_stage=True)
    if not keyed_chain(scopes, inner):
        return None
    return site.around(
        inner, site.first_parts(), modifiers=[modifier(block.tree, "DISTINCT")] * block.is_distinct
    )
